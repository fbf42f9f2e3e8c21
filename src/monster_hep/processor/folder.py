"""The processor's output folder, which holds each event once however often a job is run."""

import glob
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import awkward as ak
import numpy as np
import uproot

from monster_hep.analysis.audit import judge
from monster_hep.arrays import Array
from monster_hep.atomic import locked
from monster_hep.errors import InputError, MonsterError
from monster_hep.events.plausibility import Evidence
from monster_hep.io.identity import digest, place_of
from monster_hep.io.inputs import InputFile
from monster_hep.io.writer import OUTPUT_SUFFIXES, open_writer, own_metadata
from monster_hep.processor.rows import Chunk

_NAME = re.compile(r".*_(?P<place>[0-9a-f]{8})(?P<uuid>[0-9a-f]{16})_(?P<start>\d+)-(?P<stop>\d+)")
_FIX = "delete the earlier run's files, or choose another folder"
_TIES = 0.01
"""The share of rows in which rounding may tip an estimator to another peak."""


def _outputs_in(folder: Path) -> list[str]:
    """Plain names, since each chunk looks through those of all the others."""
    names = glob.glob("*", root_dir=folder)  # noqa: PTH207
    return [name for name in names if name.endswith(OUTPUT_SUFFIXES)]


@dataclass(frozen=True)
class ChunkFiles:
    """The files that hold one chunk. Their names say which input and which entries they hold.

    Attributes:
        about: The metadata to store, with the digest of the ``settings`` and ``agreed`` choices.
    """

    root: Path
    suffix: str
    chunk: Chunk
    file: InputFile
    uuid: str
    about: Mapping[str, Any]

    @property
    def folder(self) -> Path:
        """The dataset's, which lies inside ``root`` whatever it is called."""
        return self.root / re.sub(r"^\.|^$", "%2E", quote(self.chunk.dataset, safe=""))

    def earlier(self) -> dict[range, Path]:
        """The files that hold some of these entries already. Refuses a folder of another set."""
        names = _outputs_in(self.folder)
        for path in map(self.root.joinpath, _outputs_in(self.root)):
            if self.uuid in own_metadata(path).get("uuids", ()):
                raise InputError(f"{path} already holds the events of {self.file}: {_FIX}")
        witnesses = ((path, own_metadata(path)) for path in map(self.folder.joinpath, names))
        if witness := next(((path, found) for path, found in witnesses if found), None):
            path, found = witness
            if found.get("settings") != self.about["settings"]:
                raise InputError(
                    f"{path} is from an earlier run with another tree, selection, model, "
                    f"estimator or release: {_FIX}"
                )
            judge(Evidence(map(tuple, (*found["agreed"], *self.about["agreed"]))))
        place, uuid = self._marks()
        overlapping = {}
        for path in (self.folder / name for name in names if place in name or uuid in name):
            if not (name := _NAME.fullmatch(path.stem)):
                continue
            if name["uuid"] != uuid and name["place"] == place:
                raise InputError(f"{path} was made from an earlier {self.file}: {_FIX}")
            held = range(int(name["start"]), int(name["stop"]))
            if (
                name["uuid"] == uuid
                and held.start < self.chunk.stop
                and self.chunk.start < held.stop
            ):
                overlapping[held] = path
        return overlapping

    def write(self, columns: Mapping[str, Array]) -> list[Path]:
        """Write the entries that the folder lacks, and return the files that hold them all."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with locked(self.root, wait=True):
                return self._write(columns)
        except OSError as error:
            reason = str(error)
        # Raised out here, or skipbadfiles would find the OSError in the chain and drop the chunk.
        raise MonsterError(f"cannot write to {self.folder}: {reason}")

    def _write(self, columns: Mapping[str, Array]) -> list[Path]:
        held, first = self.earlier(), self.chunk.start
        for entries, path in held.items():
            self._compare(path, entries, columns)
        bounds = sorted((entries.start, entries.stop) for entries in held)
        edges = [first, *(edge for pair in bounds for edge in pair), self.chunk.stop]
        stem = quote(Path(str(self.file)).name.partition(".")[0], safe="")
        for start, stop in zip(edges[::2], edges[1::2], strict=True):
            if start < stop:
                name = f"{stem}_{''.join(self._marks())}_{start:012}-{stop:012}.{self.suffix}"
                held[range(start, stop)] = path = self.folder / name
                with open_writer(path, self.about) as writer:
                    writer.write({k: x[start - first : stop - first] for k, x in columns.items()})
        return [held[entries] for entries in sorted(held, key=lambda entries: entries.start)]

    def _marks(self) -> tuple[str, str]:
        return place_of(self.file)[:8], digest(self.uuid)[:16]

    def _compare(self, path: Path, entries: range, columns: Mapping[str, Array]) -> None:
        """A user's own selection can change in ways that no setting shows, but its rows do."""
        start, stop = max(entries.start, self.chunk.start), min(entries.stop, self.chunk.stop)
        is_root = path.suffix == ".root"
        stored = uproot.concatenate({path: "Events"}) if is_root else ak.from_parquet(path)
        for name, values in columns.items():
            before = ak.to_numpy(stored[name])[start - entries.start : stop - entries.start]
            now = values[start - self.chunk.start : stop - self.chunk.start]
            differing = np.count_nonzero(~np.isclose(before, now, rtol=1e-3, atol=1e-3))
            if differing > (0 if "_valid" in name else 1 + _TIES * np.count_nonzero(now)):
                raise InputError(f"{path} holds other results for the same events: {_FIX}")
