"""A plan in words: what is stored, what would run, and why."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.filesize import decimal
from rich.table import Table

from cube_ray.pipeline.plan import ImageWork, Plan
from cube_ray.pipeline.progress import console, say
from cube_ray.store.units import Unit

MOST_EXPLAINED = 12  # units of a stage; each reason costs a read
TYPICAL_WIDTH = 1024  # of an embedding; the paper's encoders give 512 to 1,024
LABEL_MAP_BYTES = 15_000

Line = tuple[str, int, int, str]  # stage, all, missing, why


def show_plan(plan: Plan) -> None:
    say(f"Study {plan.study.name}, store {plan.study.store}")
    for name, material in plan.materials.items():
        cohort, tested = material.cohort, material.first_training_image
        say(
            f"{name}{' (SIMULATED)' if cohort.simulated else ''}: {len(cohort.participants)} "
            f"participants, {len(material.images) - tested:,} training and {tested:,} test images, "
            f"{len(cohort.channels)} channels, {cohort.times[0]:g} to {cohort.times[-1]:g} s "
            f"at {cohort.sfreq:g} Hz"
        )
        for note in cohort.notes:
            say(f"  Note: {note}")
    table = Table("Stage", "Stored", "To run", "Why", box=None, pad_edge=False)
    table.columns[1].justify = table.columns[2].justify = "right"
    for stage, total, missing, why in _lines(plan):
        table.add_row(stage, f"{total - missing:,}", f"{missing:,}", why)
    console.print(table)
    if plan.is_done:
        say("Everything is stored.")
    else:
        say(f"The store will grow by about {decimal(_bytes_needed(plan))}.")


def _lines(plan: Plan) -> Iterator[Line]:
    members = [member for each in plan.materials.values() for member in each.members.values()]
    yield _of_units(plan, "participants", [member.signals for member in members])
    if plan.segments:
        yield _of_images(plan, "segments", [plan.segments])
    for name in dict.fromkeys(name for name, _ in plan.embeddings):
        views = [work for source, work in plan.embeddings.items() if source[0] == name]
        yield _of_images(plan, f"embeddings {name}", views)
    yield _of_units(plan, "decoders", [trial.decoder for trial in plan.trials.values()])
    yield _of_units(plan, "predictions", [trial.predictions for trial in plan.trials.values()])


def _of_units(plan: Plan, stage: str, units: Sequence[Unit]) -> Line:
    units = list({unit.key: unit for unit in units}.values())
    missing = [unit for unit in units if not plan.store.has(unit)]
    sample = missing[:: max(1, len(missing) // MOST_EXPLAINED)]
    return stage, len(units), len(missing), _summarise([*map(plan.store.why_missing, sample)])


def _of_images(plan: Plan, stage: str, works: Sequence[ImageWork]) -> Line:
    why = _summarise([plan.store.why_missing(work.table) for work in works if work.missing])
    return stage, sum(len(w.images) for w in works), sum(len(w.missing) for w in works), why


def _summarise(reasons: Sequence[str]) -> str:
    return "; ".join(reason for reason, _ in Counter(reasons).most_common(3))


def _bytes_needed(plan: Plan) -> int:
    floats = TYPICAL_WIDTH * sum(len(work.missing) for work in plan.embeddings.values())
    for material in plan.materials.values():
        cohort = material.cohort
        missing = [m for m in material.members.values() if not plan.store.has(m.signals)]
        rows = sum(len(member.train) + len(member.test) for member in missing)
        floats += rows * len(cohort.channels) * len(cohort.times)
    for trial in plan.missing_trials:
        start, stop = trial.cell.samples
        features = len(plan.materials[trial.cell.dataset].cohort.channels) * (stop - start)
        width = TYPICAL_WIDTH * len(trial.targets[0])
        floats += 0 if plan.store.has(trial.decoder) else width * (features + width)
    return 4 * floats + LABEL_MAP_BYTES * len(plan.segments.missing if plan.segments else ())
