"""A plan in words: what is stored, what would run, and why."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.filesize import decimal
from rich.table import Table

from cube_ray.analysis.wording import count
from cube_ray.pipeline.footprint import node_cache_size, store_growth
from cube_ray.pipeline.groundwork import ImageWork
from cube_ray.pipeline.materials import Material
from cube_ray.pipeline.plan import Plan
from cube_ray.pipeline.progress import console, say
from cube_ray.store.units import Unit

MOST_EXPLAINED = 12  # units of a stage; each reason costs a read

Line = tuple[str, int, int, str]  # stage, all, missing, why


def show_plan(plan: Plan) -> None:
    study = plan.study
    say(f"Study {study.name}, store {study.store}")
    for line in dict.fromkeys(line for material in plan.materials for line in _describe(material)):
        say(line)
    if study.axes:
        say(f"Axes: {' x '.join(f'{axis} ({len(each)})' for axis, each in study.axes.items())}")
    if not study.chosen and any(arm.study.search for arm in study.arms):
        say("Note: `search` is for `cube-ray tune`. This uses the settings as they are written.")
    table = Table("Stage", "Stored", "To run", "Why", box=None, pad_edge=False)
    table.columns[1].justify = table.columns[2].justify = "right"
    for stage, total, missing, why in _lines(plan):
        table.add_row(stage, f"{total - missing:,}", f"{missing:,}", why)
    console.print(table)
    if plan.is_done:
        say("Everything is stored.")
        return
    untrained = [trial for trial in plan.missing_trials if not plan.store.has(trial.decoder)]
    say(
        f"The store will grow by about {decimal(store_growth(plan.groundwork, untrained))}. While "
        f"it trains, a node needs up to {decimal(node_cache_size(untrained))} in its "
        "temporary folder."
    )


def _describe(material: Material) -> Iterator[str]:
    cohort, tested = material.cohort, material.first_training_image
    people = count(len(cohort.participants), "participant")
    yield (
        f"{material.name}{' (SIMULATED)' if cohort.simulated else ''}: {people}, "
        f"{len(material.images) - tested:,} training and {tested:,} test images, "
        f"{len(cohort.channels)} channels, {cohort.times[0]:g} to {cohort.times[-1]:g} s "
        f"at {cohort.sfreq:g} Hz"
    )
    yield from (f"  Note: {note}" for note in cohort.notes)


def _lines(plan: Plan) -> Iterator[Line]:
    groundwork = plan.groundwork
    yield _of_units(plan, "participants", [member.signals for member in groundwork.members])
    if groundwork.segments:
        yield _of_images(plan, "segments", groundwork.segments)
    for name in dict.fromkeys(work.of.source.encoder.name for work in groundwork.embeddings):
        views = [work for work in groundwork.embeddings if work.of.source.encoder.name == name]
        yield _of_images(plan, f"embeddings {name}", views)
    yield _of_units(plan, "decoders", [trial.decoder for trial in plan.trials.values()])
    yield _of_units(plan, "predictions", [trial.predictions for trial in plan.trials.values()])


def _of_units(plan: Plan, stage: str, units: Sequence[Unit]) -> Line:
    units = list({unit.key: unit for unit in units}.values())
    missing = [unit for unit in units if not plan.store.has(unit)]
    sample = missing[:: max(1, len(missing) // MOST_EXPLAINED)]
    return stage, len(units), len(missing), _summarise([*map(plan.store.why_missing, sample)])


def _of_images(plan: Plan, stage: str, works: Sequence[ImageWork]) -> Line:
    why = _summarise([plan.store.why_missing(work.of.table) for work in works if work.missing])
    return stage, sum(len(w.images) for w in works), sum(len(w.missing) for w in works), why


def _summarise(reasons: Sequence[str]) -> str:
    return "; ".join(reason for reason, _ in Counter(reasons).most_common(3))
