"""One range of one file, from branches to output columns: the unit of work of ``apply``."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from monster_hep.analysis.audit import audit, judge
from monster_hep.analysis.chunks import (
    NOMINAL,
    event_ids,
    output_columns,
    reconstruct,
    with_baseline,
)
from monster_hep.analysis.selection import read_ids, select
from monster_hep.analysis.tables import Fields
from monster_hep.arrays import Array
from monster_hep.events.flat import Events
from monster_hep.events.plausibility import Evidence
from monster_hep.inference.reconstructor import NeutrinoReconstructor
from monster_hep.io.identity import Identity, refuse_replaced
from monster_hep.io.inputs import InputFile
from monster_hep.io.options import ReadOptions
from monster_hep.io.plan import Plan
from monster_hep.io.reader import open_planned, read_columns, split
from monster_hep.io.sources import Source

# A share's rows come back whole, which favours short shares, but each opens the file again, at a
# cost that grows with its number of branches. A million rows take about 60 MB.
_SHARE_ENTRIES = (500_000, 1_000_000)
_SHARE_ENTRIES_PER_BRANCH = 1_000


@dataclass(frozen=True)
class ChunkOutput:
    """The output of one chunk: its events counted by outcome, and its share of the task's size."""

    columns: dict[str, Array]
    counts: dict[str, int]
    choices: str
    evidence: Evidence
    size: int


@dataclass(frozen=True)
class Task:
    """All that a worker needs, the layout and the model included.

    Opening a NanoAOD file costs as much as reconstructing several chunks, so a file is opened by
    the task alone, which also finds out whether it is worth sharing among workers.
    """

    file: InputFile
    identity: Identity
    size: int
    entries: slice
    read: ReadOptions
    reco: NeutrinoReconstructor
    chunk_size: int
    is_share: bool = False

    def stream(self, parts: int | None = None) -> Iterator["ChunkOutput | Task"]:
        """Yield the rows, chunk by chunk, or tasks for about ``parts`` shares of the entries."""
        with open_planned(self.file, self.read, self.reco.signature) as (source, plan):
            if plan is None:
                yield self._output(
                    Events.none(self.reco.signature), {}, range(0), "", Evidence(), self.size
                )
                return
            entries = range(source.entries)[self.entries]
            spans = [entries]
            if parts is not None and not self.is_share:
                most = np.clip(len(source.branches) * _SHARE_ENTRIES_PER_BRANCH, *_SHARE_ENTRIES)
                length = max(min(math.ceil(len(entries) / parts), int(most)), self.chunk_size)
                spans = list(split(entries, source.boundaries(plan.branches), length))
            if len(spans) == 1:
                yield from self._chunks(source, plan, entries)
                refuse_replaced(self.file, self.identity)
                return
            for span in spans:
                size = self.size * len(span) // len(entries)
                yield replace(self, size=size, entries=slice(span.start, span.stop), is_share=True)

    def _chunks(self, source: Source, plan: Plan, entries: range) -> Iterator[ChunkOutput]:
        start = entries.start
        for columns in read_columns(self.file, source, plan.branches, entries, self.chunk_size):
            evidence = audit(plan, columns, Path(str(self.file)).name)
            judge(evidence)  # before the reconstruction, whose advice would be for Python callers
            events = select(plan, columns)
            own, start = range(start, start + len(events)), start + len(events)
            size = self.size * len(events) // len(entries) if entries else self.size
            yield self._output(
                events, read_ids(plan, columns), own, plan.describe(), evidence, size
            )

    def _output(
        self,
        events: Events,
        ids: Fields,
        entries: range,
        choices: str,
        evidence: Evidence,
        size: int,
    ) -> ChunkOutput:
        variations = reconstruct({NOMINAL: events}, with_baseline(self.reco))
        columns = output_columns(event_ids(ids, entries, self.identity.uuid), variations)
        counts = variations[NOMINAL].results["network"].counts()
        return ChunkOutput(columns, counts, choices, evidence, size)
