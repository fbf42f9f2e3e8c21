"""Per-event output that is returned, from chunks that finish in any order.

Saved results and coffea's checkpoints pickle these classes by this module's name.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import awkward as ak
import numpy as np

from monster_hep.arrays import Array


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
    order: tuple[str, ...] = ()

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(self.chunks + other.chunks, self.order + other.order)

    @property
    def sources(self) -> list[str]:
        """The inputs as ``FILE:TREE``, in the order of the fileset."""
        held = sorted({chunk.source for chunk, _ in self.chunks})
        known = set(held)
        return list(dict.fromkeys([*(name for name in self.order if name in known), *held]))

    def to_awkward(self) -> ak.Array:
        """A record per input entry, ordered by ``source`` (an index into ``sources``), then entry.

        The other fields are the branches of an output file.
        """
        index = {source: number for number, source in enumerate(self.sources)}
        ordered = sorted(self.chunks, key=lambda pair: (index[pair[0].source], pair[0].start))
        columns = {
            name: np.concatenate([part[name] for _, part in ordered]) for name in ordered[0][1]
        }
        columns["source"] = np.concatenate(
            [np.full(chunk.stop - chunk.start, index[chunk.source]) for chunk, _ in ordered]
        )
        return ak.Array(columns)
