"""Roughly how many bytes work takes, in memory and on disk."""

from collections.abc import Sequence

from cube_ray.files import is_remote
from cube_ray.pipeline.groundwork import Groundwork
from cube_ray.pipeline.materials import Member
from cube_ray.pipeline.trials import Trial

PROCESS = 3 << 29  # Python, torch and a batch's activations
ADAPTER_CHUNK = 1 << 31  # a patch grid's activations on a GPU, where chunks are largest
LABEL_MAP = 15_000


def memory_for(trials: Sequence[Trial], *, validating: bool = False) -> int:
    """To hold these trials' decoders at once. They share their signals, and any split of them."""
    trial = trials[0]
    cohort = trial.material.cohort
    signals = 4 * trial.samples * len(cohort.channels) * len(cohort.times)
    if trial.recipe.network.is_ridge:  # a centred copy, and four Gram matrices
        return PROCESS + 2 * signals + 16 * min(trial.samples, trial.inputs) ** 2
    return PROCESS + (1 + validating) * signals + sum(map(_training_memory, trials))


def store_growth(groundwork: Groundwork, trials: Sequence[Trial]) -> int:
    """`trials` are those whose decoders are missing."""
    signals = sum(map(_signal_bytes, groundwork.missing_members))
    segments = sum(LABEL_MAP * len(work.missing) for work in groundwork.segments)
    vectors = sum(
        work.of.source.bytes_an_image * len(work.missing) for work in groundwork.embeddings
    )
    return signals + segments + vectors + sum(map(_decoder_bytes, trials))


def node_cache_size(trials: Sequence[Trial]) -> int:
    """The most that a node copies to its temporary folder while it trains these."""
    tables = {
        (e.table.key, t.material): e.source for t in trials for each in t.targets for e in each
    }
    vectors = sum(source.bytes_an_image * len(of.images) for (_, of), source in tables.items())
    members = (
        member for of in {trial.material for trial in trials} for member in of.members.values()
    )
    return vectors + sum(
        _signal_bytes(each) for each in members if is_remote(each.signals.location)
    )


def _signal_bytes(member: Member) -> int:
    recipe = member.participant.recipe
    return 4 * (recipe["train"] + recipe["test"]) * len(recipe["channels"]) * len(recipe["times"])


def _training_memory(trial: Trial) -> int:
    """Weights, gradients and moments, and a batch of the targets."""
    batch = trial.recipe.training.batch_size * sum(e.source.bytes_an_image for e in trial.gallery)
    adapter = ADAPTER_CHUNK if trial.recipe.target.kind == "patch_grid" else 0
    return 6 * _decoder_bytes(trial) + 2 * batch + adapter


def _decoder_bytes(trial: Trial) -> int:
    """As for the paper's network, with its test outputs."""
    target = trial.recipe.target
    shown = {
        (each.source.encoder, each.source.view): each.source for each in trial.gallery
    }.values()
    width = sum(target.width if target.uses_layer else s.bytes_an_image // 4 for s in shown)
    tested = len(trial.material.members[trial.cell.participant].test)
    return 4 * (width * (trial.inputs + width + 512 * trial.projects) + tested**2)
