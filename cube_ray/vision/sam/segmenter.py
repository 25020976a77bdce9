"""From a photograph to the label map of SAM's automatic masks."""

from contextlib import AbstractContextManager

import numpy as np
import torch
from segment_anything.modeling import Sam
from segment_anything.utils.amg import build_point_grid
from segment_anything.utils.transforms import ResizeLongestSide
from torch import Tensor

from cube_ray.config import Segmentation
from cube_ray.devices import best_device, choose_dtype
from cube_ray.errors import WorkFailed
from cube_ray.vision.fusion import fusing
from cube_ray.vision.painting import CANVAS
from cube_ray.vision.sam.batches import batch_sizes
from cube_ray.vision.sam.candidates import MASKS_A_PROMPT, Candidates
from cube_ray.vision.sam.geometry import inner_boxes, measure, outer_boxes, plan_geometry, to_pixels
from cube_ray.vision.sam.image_encoder import FULL_GRID, encode_image, prepare_encoder
from cube_ray.vision.sam.mask_decoder import ImageTables, decode, point_tokens, tabulate
from cube_ray.vision.sam.stream import REAL_CELLS
from cube_ray.vision.sam.upscaling import Masks, Upscaler, masks_of, plan_upscaler, upscale
from cube_ray.vision.sam.weights import PATCH, load_sam

LATTICE = 8  # cells a side that are upscaled first, to find the masks that span the image
FEWEST_PROMPTS_TO_COMPILE = 256


class Segmenter:
    """Takes over `sam`, and alters it."""

    def __init__(self, sam: Sam, settings: Segmentation, device: torch.device) -> None:
        self.settings, self.device = settings, device
        self.dtype = choose_dtype(settings.precision, device)
        self._sam = sam.requires_grad_(False).to(device)
        prepare_encoder(sam.image_encoder, self.dtype)
        size = sam.image_encoder.img_size
        grid = size // PATCH
        points = torch.from_numpy(build_point_grid(settings.points_per_side) * size)
        self._prompts = point_tokens(sam, points.to(device))
        # Scattered prompts soon find the masks that rule most of the others out.
        order = torch.randperm(len(points), generator=torch.Generator().manual_seed(0))
        self._order = order.to(device)
        self._geometry = plan_geometry(grid, CANVAS, device)
        lines = torch.linspace(0, grid - 1, min(LATTICE, grid)).round().long().to(device)
        self._lattice = (lines[:, None] * grid + lines).flatten()
        self._lattice_owned = self._geometry.owned[:, lines]
        self._sizes = batch_sizes(device, grid * grid, len(points))
        self._compiles = grid == FULL_GRID and len(points) >= FEWEST_PROMPTS_TO_COMPILE

    @classmethod
    def load(cls, settings: Segmentation) -> "Segmenter":
        return cls(load_sam(settings), settings, best_device())

    def __call__(self, canvas: np.ndarray) -> np.ndarray:
        """RGB [500, 500, 3] to uint16 [500, 500]: 0 is uncovered, 1 the largest mask."""
        return self.label(self.embed(self.resize(canvas)))

    def resize(self, canvas: np.ndarray) -> Tensor:
        """The host's share of the work, which can be done ahead in another thread."""
        resize = ResizeLongestSide(self._sam.image_encoder.img_size)
        return torch.from_numpy(resize.apply_image(canvas))

    @torch.inference_mode()
    def embed(self, resized: Tensor) -> Tensor:
        pixels = self._sam.preprocess(resized.to(self.device).permute(2, 0, 1))
        return encode_image(self._sam.image_encoder, pixels)

    @torch.inference_mode()
    def label(self, embedding: Tensor) -> np.ndarray:
        tables = tabulate(self._sam, embedding, self.dtype)
        upscaler = plan_upscaler(self._sam.mask_decoder, tables, self.dtype)
        candidates = Candidates(len(self._order), CANVAS, self.settings, self.device)
        # A mask that ruled others out may itself be displaced, which reopens their case.
        while len(pending := self._order[candidates.undecided(self._order).any(1)]):
            for prompts in pending.split(self._sizes.decode):
                self._examine(prompts, tables, upscaler, candidates)
            if candidates.iou.isnan().any():
                raise WorkFailed("SAM gave NaN; check `segmentation.checkpoint`")
        return self._draw(tables, upscaler, candidates).cpu().numpy().astype(np.uint16)

    def _examine(
        self, prompts: Tensor, tables: ImageTables, upscaler: Upscaler, candidates: Candidates
    ) -> None:
        """Look at the masks of `prompts` ever more closely, for as long as they are undecided.

        The host waits for the device only between these steps, to learn how many go on.
        """
        iou, masks = self._decode(tables, upscaler, prompts)
        with self._fusing(prompts, self._sizes.decode):
            on_lattice = upscale(upscaler, masks, self._lattice)
        # A mask of NaN would pass for an empty one.
        candidates.score(prompts, torch.where(on_lattice.sum((2, 3)).isfinite(), iou, torch.nan))
        candidates.narrow(prompts, inner_boxes(on_lattice, self._lattice_owned))

        places = candidates.undecided(prompts).any(1).nonzero()[:, 0]
        if not len(places):
            return
        prompts, logits = prompts[places], self._upscale(upscaler, masks, places)
        inner = inner_boxes(logits, self._geometry.owned)
        candidates.narrow(prompts, inner, outer_boxes(logits, self._geometry.touched))

        places, which = candidates.undecided(prompts).nonzero().T
        if not len(places):
            return
        batches = logits[places, which].split(self._sizes.measure)
        parts = [self._measure(batch) for batch in batches]
        measured = map(torch.cat, zip(*parts, strict=True))
        candidates.record(prompts[places] * MASKS_A_PROMPT + which, *measured)

    def _draw(self, tables: ImageTables, upscaler: Upscaler, candidates: Candidates) -> Tensor:
        """Paint the kept masks, largest first. Decoding them again is cheaper than keeping all."""
        kept = candidates.kept
        kept = kept[candidates.area.view(-1)[kept].argsort(descending=True, stable=True)]
        labels = torch.zeros(CANVAS, CANVAS, dtype=torch.int32, device=self.device)
        for start in range(0, len(kept), self._sizes.decode):
            numbers = kept[start : start + self._sizes.decode]
            places = torch.arange(len(numbers), dtype=torch.int32, device=self.device)
            _, masks = self._decode(tables, upscaler, numbers // MASKS_A_PROMPT)
            logits = self._upscale(upscaler, masks, places)[places, numbers % MASKS_A_PROMPT]
            ranked = (to_pixels(self._geometry, logits) > 0) * (start + 1 + places)[:, None, None]
            labels = labels.maximum(ranked.amax(0))
        return labels

    def _decode(
        self, tables: ImageTables, upscaler: Upscaler, prompts: Tensor
    ) -> tuple[Tensor, Masks]:
        with self._fusing(prompts, self._sizes.decode):
            decoded = decode(self._sam.mask_decoder, tables, self._prompts[prompts])
        return decoded.iou, masks_of(upscaler, decoded)

    def _upscale(self, upscaler: Upscaler, masks: Masks, places: Tensor) -> Tensor:
        logits = []
        for batch in places.split(self._sizes.upscale):
            chosen = masks.of(batch)
            with self._fusing(batch, self._sizes.upscale):
                tiles = [upscale(upscaler, chosen, cells) for cells in self._sizes.tiles]
            logits.append(torch.cat(tiles, -1))
        return torch.cat(logits)[..., REAL_CELLS]

    def _measure(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        with self._fusing(logits, self._sizes.measure):
            return measure(to_pixels(self._geometry, logits))

    def _fusing(self, batch: Tensor, size: int) -> AbstractContextManager[None]:
        """Only whole batches are compiled: one shape each, whatever the image."""
        return fusing(self._compiles and len(batch) == size)
