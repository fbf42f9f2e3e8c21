"""One range of one file, from branches to output columns: the unit of work of ``apply``."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from monster_hep.analysis.audit import audit, judge, varied_alike
from monster_hep.analysis.chunks import (
    Reconstruction,
    event_ids,
    output_columns,
    reconstruct,
    reconstruct_varied,
    with_baseline,
)
from monster_hep.analysis.selection import Selector, read_ids
from monster_hep.analysis.tables import Fields
from monster_hep.analysis.varying import Stored, varied_trees
from monster_hep.events.flat import Events
from monster_hep.events.plausibility import Evidence
from monster_hep.inference.reconstructor import NeutrinoReconstructor
from monster_hep.io.identity import Identity, refuse_replaced
from monster_hep.io.inputs import InputFile
from monster_hep.io.options import ReadOptions
from monster_hep.io.plan import Plan
from monster_hep.io.reader import open_planned, read_columns, reading, split
from monster_hep.io.sources import Source
from monster_hep.io.variations import NOSYS, chosen, share
from monster_hep.io.writer import TREE

# A share's rows come back whole, which favours short shares, but each opens the file again, at a
# cost that grows with its number of branches. A million rows take about 60 MB.
_SHARE_ENTRIES = (500_000, 1_000_000)
_SHARE_ENTRIES_PER_BRANCH = 1_000
# With many variations a chunk has fewer entries, so that it takes about as much memory.
_ROWS_AT_ONCE, _FEWEST_ENTRIES = 1_000_000, 10_000


@dataclass(frozen=True)
class ChunkOutput:
    """The output of one chunk: columns by tree, events by outcome, its share of the task's size."""

    trees: dict[str, Fields]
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
    variations: tuple[str, ...] = ()
    is_share: bool = False

    def stream(self, parts: int | None = None) -> Iterator["ChunkOutput | Task"]:
        """Yield the rows, chunk by chunk, or tasks for about ``parts`` shares of the entries."""
        with open_planned(self.file, self.read, self.reco.signature) as (source, plan):
            if plan is None:
                nothing = reconstruct(Events.none(self.reco.signature), with_baseline(self.reco))
                columns = event_ids({}, range(0), self.identity.uuid) | output_columns(nothing)
                yield ChunkOutput({TREE: columns}, {}, "", Evidence(), self.size)
                return
            stored, trees = self._variations(source, plan.without_weights())
            entries, load = (
                range(source.entries)[self.entries],
                1 + len(stored.replacements) + len(trees),
            )
            size = min(self.chunk_size, max(_ROWS_AT_ONCE // load, _FEWEST_ENTRIES))
            spans = [entries]
            if parts is not None and not self.is_share:
                most = np.clip(len(source.branches) * _SHARE_ENTRIES_PER_BRANCH, *_SHARE_ENTRIES)
                length = max(min(math.ceil(len(entries) / parts), int(most) // load), size)
                spans = list(split(entries, source.boundaries(stored.plan.branches), length))
            if len(spans) == 1:
                yield from self._chunks(source, stored, trees, entries, size)
                refuse_replaced(self.file, self.identity)
                return
            for span in spans:
                size = self.size * len(span) // len(entries)
                yield replace(self, size=size, entries=slice(span.start, span.stop), is_share=True)

    def _variations(self, source: Source, plan: Plan) -> tuple[Stored, dict[str, Source]]:
        if not self.variations:
            return Stored(plan), {}
        stored = Stored.of(plan, source.branches)
        trees = (
            {}
            if stored.replacements
            else reading(self.file, lambda: varied_trees(source, plan.branches))
        )
        names = chosen(self.variations, [*stored.replacements, *trees])
        return stored.only(names), {name: trees[name] for name in names if name in trees}

    def _chunks(
        self, source: Source, stored: Stored, trees: dict[str, Source], entries: range, size: int
    ) -> Iterator[ChunkOutput]:
        plan, start, methods = stored.plan, entries.start, with_baseline(self.reco)
        file, names = Path(str(self.file)).name, [*stored.replacements, *trees]
        choices = plan.describe() + stored.describe(names) * bool(self.variations)
        suffix = NOSYS * bool(self.variations and stored.has_nosys)
        for columns in read_columns(self.file, source, stored.branches, entries, size):
            evidence = audit(plan, columns, file)
            evidence += varied_alike(names, file) if self.variations else Evidence()
            judge(evidence)  # before the reconstruction, whose advice would be for Python callers
            nominal = reconstruct((select := Selector(plan))(columns), methods)
            own = range(start, start := start + len(nominal.events))
            rows = event_ids(read_ids(plan, columns), own, self.identity.uuid)
            rows |= output_columns(nominal, suffix)
            for name, events in stored.events(select, columns):
                rows |= output_columns(reconstruct_varied(events, methods, nominal), f"_{name}")
            tables = {TREE: rows}
            for name, tree in trees.items():
                span = share(own, source.entries, tree.entries)
                tables[name] = self._tree_rows(tree, plan, span, nominal)
            part = self.size * len(own) // len(entries) if entries else self.size
            yield ChunkOutput(tables, nominal.results["network"].counts(), choices, evidence, part)

    def _tree_rows(self, tree: Source, plan: Plan, span: range, nominal: Reconstruction) -> Fields:
        (columns,) = read_columns(self.file, tree, plan.branches, span, max(len(span), 1))
        done = reconstruct_varied(Selector(plan)(columns), with_baseline(self.reco), nominal)
        return event_ids(read_ids(plan, columns), span, self.identity.uuid) | output_columns(done)
