"""CUDA graphs. A training step is a hundred kernels, each quicker to run than to launch."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

Step = Callable[[Tensor], None]


def replayed(step: Step) -> Step:
    """`step`, run as usual for the first batch of each size and from a recording after that."""
    torch.cuda.empty_cache()  # what earlier recordings held is not released during a new one
    stream = _side_stream()
    recordings: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def run(rows: Tensor) -> None:
        if recording := recordings.get(len(rows)):
            graph, recorded_rows = recording
            recorded_rows.copy_(rows)
            graph.replay()
            return
        graph, recorded_rows = torch.cuda.CUDAGraph(), rows.clone()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            step(recorded_rows)  # allocates the optimiser's state, which a recording must not
            graph.capture_begin(capture_error_mode="thread_local")
            step(recorded_rows)  # recorded, not run
            graph.capture_end()
        torch.cuda.current_stream().wait_stream(stream)
        recordings[len(rows)] = graph, recorded_rows

    return run


@cache
def _side_stream() -> torch.cuda.Stream:
    """One for all trainings, since each stream keeps workspaces of its own."""
    return torch.cuda.Stream()
