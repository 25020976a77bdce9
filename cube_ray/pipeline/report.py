"""The last stage: from the store's predictions to the report's files. It needs no Ray."""

import csv
import io
import platform
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.metadata import version

import numpy as np

from cube_ray import files
from cube_ray.analysis.inputs import DatasetFacts, Prediction, Provenance
from cube_ray.analysis.report import Report, build_report
from cube_ray.config import to_yaml
from cube_ray.pipeline.materials import Material
from cube_ray.pipeline.plan import Plan
from cube_ray.prefetch import prefetched
from cube_ray.store.keys import key_of
from cube_ray.store.tables import by_digest, read_labels
from cube_ray.store.units import Arrays, Unit
from cube_ray.vision.painting import paint_stored

LIBRARIES = ("cube-ray", "torch", "ray", "open-clip-torch", "segment-anything", "numpy", "mne")
TRANSFERS = 16
NOT_TRAINED = "not trained yet; use `cube-ray run`"

Outputs = Mapping[str, tuple[Arrays, dict]]  # by key


def write_report(plan: Plan, failures: Mapping[str, str]) -> Report:
    """`failures` says why trials failed, by the key of their predictions."""
    units = {trial.predictions.key: trial.predictions for trial in plan.trials.values()}
    stored = [unit for unit in units.values() if plan.store.has(unit)]
    read = prefetched(Unit.read, stored, TRANSFERS, ahead=len(stored))
    outputs = dict(zip((unit.key for unit in stored), read, strict=True))
    facts: dict[str, DatasetFacts] = {}
    for material in plan.materials:
        facts[material.name] = facts.get(material.name) or _facts(plan, material)
    predictions = _predictions(plan, outputs, failures)
    report = build_report(plan.study, predictions, facts, _provenance(plan, outputs))

    folder = plan.store.report_folder(plan.study.name)
    extras = {"study.yaml": to_yaml(plan.study).encode(), "decoders.csv": _list_decoders(plan)}
    contents = {f"{folder}/{name}": content for name, content in (report.files | extras).items()}
    list(prefetched(lambda file: files.write_bytes(*file), contents.items(), TRANSFERS, TRANSFERS))
    _remove_earlier_files(folder, [*report.files, *extras])
    return report


def _remove_earlier_files(folder: str, written: list[str]) -> None:
    """A table from an earlier form of the study would pass for a current one."""
    listing = f"{folder}/.written"
    present = {file.location for file in files.list_files(folder)}
    earlier = files.read_bytes(listing).decode().splitlines() if listing in present else []
    for location in present & {f"{folder}/{name}" for name in earlier if name not in written}:
        files.remove(location)
    files.write_bytes(listing, "\n".join(written).encode())


def _predictions(plan: Plan, outputs: Outputs, failures: Mapping[str, str]) -> Iterator[Prediction]:
    for condition, cells in plan.conditions.items():
        images = plan.trials[cells[0]].material.members[condition.participant].participant.test
        keys = [plan.trials[cell].predictions.key for cell in cells]
        if absent := [key for key in keys if key not in outputs]:
            yield Prediction(condition, images, None, None, failures.get(absent[0], NOT_TRAINED))
            continue
        parts = [outputs[key][0] for key in keys]
        # Adding a pair's cosines ranks as the cosine of their joined vectors would.
        similarities = [part["similarity"] for part in parts if "similarity" in part]
        similarity = np.sum(similarities, axis=0) if similarities else None
        yield Prediction(condition, images, similarity, parts[-1].get("colours"))


def _facts(plan: Plan, material: Material) -> DatasetFacts:
    cohort, first = material.cohort, material.first_training_image
    tested = {image.name: image for image in material.images[:first]}
    segments = next((work.of for work in plan.groundwork.segments), None)
    shards = cache(lambda: by_digest(segments.table.index()) if segments else {})

    def segmented(name: str) -> np.ndarray | None:
        image = tested[name]
        if not segments or image.digest not in shards():
            return None
        labels = read_labels(shards(), [image.digest])[image.digest]
        return paint_stored(image.read(), labels, segments.settings.fill)

    training = material.colours[first:]
    return DatasetFacts(
        simulated=cohort.simulated,
        as_published=cohort.as_published,
        notes=cohort.notes,
        train_colours=training[~np.isnan(training[:, 0])],
        test_colours={name: cohort.colours[name] for name in tested if name in cohort.colours},
        colour_ceiling=cohort.colour_ceiling,
        photograph=lambda name: tested[name].read(),
        segmented=segmented,
    )


def _provenance(plan: Plan, outputs: Outputs) -> Provenance:
    def made_on(records: Iterable[Mapping]) -> str:
        used = {f"{record['precision']} on {record['device']}" for record in records}
        return ", ".join(sorted(used)) or "not yet computed"

    def weights(name: str | None, digest: str | None) -> str:
        return f"checkpoint with digest {digest}" if digest else f"{name} from the hub"

    found: dict[str, set[str]] = defaultdict(set)  # arms may use several under one name
    for table in (work.of.table for work in plan.groundwork.segments):
        sam = table.inputs["segmentation"]
        found["SAM"].add(f"{weights(sam['model'], sam['checkpoint'])}; {made_on(table.records())}")
    embeddings = (work.of for work in plan.groundwork.embeddings)
    for (encoder, _), table in {
        (e.source.encoder, e.settings): e.table for e in embeddings
    }.items():
        keyed = table.inputs["encoder"]
        source = weights(keyed["weights"], keyed["checkpoint"])
        found[encoder.name].add(f"{keyed['architecture']}, {source}; {made_on(table.records())}")
    for trial in plan.trials.values():
        if trial.code:
            found[trial.recipe.network.kind].add(f"source with digest {trial.code.digest}")
    models = {name: " and ".join(sorted(each)) for name, each in found.items()}
    models["Decoders"] = made_on(record for _, record in outputs.values())
    data = {}
    for name, material in {material.name: material for material in plan.materials}.items():
        data[f"{name} images"] = key_of([image.digest for image in material.images])
        for person, member in material.members.items():
            data[f"{name} {person}"] = ", ".join(member.signals.inputs["recordings"])
    versions = {"Python": platform.python_version()} | {name: version(name) for name in LIBRARIES}
    return {"Versions": versions, "Weights": models, "Data digests": data}


def _list_decoders(plan: Plan) -> bytes:
    """Which file each decoder is in, for `cube-ray predict`."""
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    names = "dataset protocol participant role encoder colour_encoder window_start window_end seed"
    table.writerow([*names.split(), *plan.study.axes, "file"])
    for cell, trial in plan.trials.items():
        if plan.store.has(trial.decoder):
            part, who = cell.part, (cell.dataset, cell.protocol, cell.participant)
            what = (part.role, part.encoder, part.colour_encoder, *trial.decoder.inputs["window"])
            table.writerow(
                [*who, *what, cell.seed, *dict(cell.arm).values(), trial.decoder.location]
            )
    return text.getvalue().encode()
