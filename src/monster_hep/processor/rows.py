"""Per-event output, returned or written, from chunks that finish in any order and may rerun."""

import hashlib
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import awkward as ak
import numpy as np

from monster_hep.arrays import Array
from monster_hep.errors import InputError, MonsterError
from monster_hep.io.writer import open_writer


@dataclass(frozen=True)
class Chunk:
    """Where a run of events came from."""

    dataset: str
    source: str
    start: int
    stop: int

    @classmethod
    def of(cls, events: ak.Array) -> "Chunk":
        """From the metadata that a ``Runner`` attaches; events opened by hand have no source."""
        metadata = getattr(events, "metadata", None) or {}
        source = ":".join(metadata[key] for key in ("filename", "treename") if key in metadata)
        start = metadata.get("entrystart", 0)
        return cls(str(metadata.get("dataset", "events")), source, start, start + len(events))


@dataclass(frozen=True)
class Rows:
    """The rows of a dataset. Adding two collects their chunks without copying them."""

    chunks: tuple[tuple[Chunk, Mapping[str, Array]], ...] = field(repr=False)

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(self.chunks + other.chunks)

    @property
    def sources(self) -> list[str]:
        """The inputs as ``FILE:TREE``, sorted."""
        return sorted({chunk.source for chunk, _ in self.chunks})

    def to_awkward(self) -> ak.Array:
        """A record per input entry, ordered by ``source`` (an index into ``sources``), then entry.

        The other fields are the branches of an output file.
        """
        ordered = sorted(self.chunks, key=lambda pair: (pair[0].source, pair[0].start))
        index = {source: number for number, source in enumerate(self.sources)}
        columns = {
            name: np.concatenate([part[name] for _, part in ordered]) for name in ordered[0][1]
        }
        columns["source"] = np.concatenate(
            [np.full(chunk.stop - chunk.start, index[chunk.source]) for chunk, _ in ordered]
        )
        return ak.Array(columns)


def write_chunk(
    folder: Path, suffix: str, chunk: Chunk, columns: Mapping[str, Array], about: Mapping[str, Any]
) -> Path:
    """Write a file named for the chunk alone, so that a second attempt replaces the first."""
    if not chunk.source:
        raise InputError(
            "output= names each file after its input: use a Runner, or open the events with "
            "metadata={'dataset': ..., 'filename': ..., 'entrystart': ...}"
        )
    # The digest tells apart inputs of one name in different folders.
    digest = hashlib.sha256(chunk.source.encode()).hexdigest()[:12]
    stem = quote(Path(chunk.source).name.partition(".")[0], safe="")
    name = f"{stem}_{digest}_{chunk.start:012}-{chunk.stop:012}.{suffix}"
    path = folder / quote(chunk.dataset, safe="") / name
    try:
        with open_writer(path, about) as writer:
            writer.write(columns)
    except OSError as error:
        reason = str(error)
    else:
        return path
    # Raised out here, or skipbadfiles would find the OSError in the chain and drop the chunk.
    raise MonsterError(f"cannot write {path}: {reason}")


def warn_of_leftovers(written: Collection[str]) -> None:
    """Point out files of the same inputs from a run with other chunks, which would repeat rows."""
    paths = set(map(Path, written))
    inputs = {_input_of(path) for path in paths}
    for folder in {path.parent for path in paths}:
        leftovers = [p for p in folder.glob("*") if p not in paths and _input_of(p) in inputs]
        if leftovers:
            warnings.warn(
                f"{folder} also holds {len(leftovers)} files from an earlier run over the same "
                f"inputs, such as {min(leftovers).name}: delete them, or read only this run's "
                "'files'",
                stacklevel=2,
            )


def _input_of(path: Path) -> tuple[str, str]:
    return str(path).rpartition("_")[0], path.suffix
