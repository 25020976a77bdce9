"""Where things are in a store."""

import json
import posixpath
from dataclasses import replace
from typing import Literal

from cube_ray import files
from cube_ray.errors import InputError
from cube_ray.store.keys import Inputs, differences, key_of
from cube_ray.store.tables import ImageTable, read_shard_record
from cube_ray.store.units import Unit, read_record

FORMAT, MARKER = 1, "store.json"
LONGEST_NAME = 160
UnitKind = Literal["participants", "decoders", "predictions", "checkpoints", "validations"]
TableKind = Literal["segments", "embeddings"]


class Store:
    """A store as it stood when it was opened. Open it again to see newer work."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.digests = f"{root}/digests"
        self._entries: dict[str, dict[str, str]] = {}
        self._promised: dict[tuple[str, str], str] = {}
        self._check_format()

    def unit(self, kind: UnitKind, name: str, inputs: Inputs) -> Unit:
        key = key_of(inputs)
        return Unit(name, key, inputs, self._locate(kind, name, key, ".safetensors"))

    def beside(self, unit: Unit, kind: UnitKind) -> Unit:
        """A unit of another kind that the same inputs determine."""
        return replace(unit, location=self._locate(kind, unit.name, unit.key, ".safetensors"))

    def table(self, kind: TableKind, name: str, inputs: Inputs) -> ImageTable:
        key = key_of(inputs)
        return ImageTable(name, key, inputs, self._locate(kind, name, key, ""))

    def has(self, unit: Unit) -> bool:
        return unit.key in self._listing(_kind(unit.location))

    def report_folder(self, study: str) -> str:
        return f"{self.root}/reports/{study}"

    def search_folder(self, study: str) -> str:
        return f"{self.root}/searches/{study}"

    def why_missing(self, work: Unit | ImageTable) -> str:
        """How `work` differs from the most similar stored work of the same name."""
        location = work.location if isinstance(work, Unit) else work.folder
        stem = location.rpartition("-")[0]
        siblings = [
            entry
            for entry in self._listing(_kind(location)).values()
            if entry.rpartition("-")[0] == stem
        ]
        if location in siblings:
            return "new or changed images"
        records = map(read_record if isinstance(work, Unit) else _table_record, siblings[:20])
        changes = [differences(record["inputs"], work.inputs) for record in records if record]
        fewest = min(changes, key=len, default=["new"])
        return ", ".join(fewest)

    def _locate(self, kind: str, name: str, key: str, suffix: str) -> str:
        # The name is for people. Work is found by its key, whatever another study called it.
        new = f"{self.root}/{kind}/{_shortened(name)}-{key}{suffix}"
        return self._listing(kind).get(key) or self._promised.setdefault((kind, key), new)

    def _listing(self, kind: str) -> dict[str, str]:
        if kind not in self._entries:
            folder = f"{self.root}/{kind}"
            try:
                names = [
                    posixpath.basename(path)
                    for path in files.filesystem(folder).ls(folder, detail=False)
                ]
            except FileNotFoundError:
                names = []
            self._entries[kind] = {
                name.removesuffix(".safetensors").rpartition("-")[2]: f"{folder}/{name}"
                for name in sorted(names)
            }
        return self._entries[kind]

    def _check_format(self) -> None:
        marker = f"{self.root}/{MARKER}"
        try:
            if not files.filesystem(marker).exists(marker):
                files.write_bytes(marker, json.dumps({"format": FORMAT}).encode())
            version = json.loads(files.read_bytes(marker))["format"]
        except Exception as error:
            raise InputError(
                f"Cannot use the store: {marker}: {error}. Check `store`, and that you may write "
                "there; a bucket must exist already."
            ) from None
        if version != FORMAT:
            raise InputError(
                f"The store {self.root} has format {version}, and this release reads {FORMAT}. "
                "Upgrade cube-ray, or choose another `store`."
            )


def _shortened(name: str) -> str:
    return name.encode()[:LONGEST_NAME].decode(errors="ignore")  # file systems count bytes


def _kind(location: str) -> str:
    return location.split("/")[-2]


def _table_record(folder: str) -> dict | None:
    shards = files.list_files(folder)
    return read_shard_record(shards[-1].location) if shards else None
