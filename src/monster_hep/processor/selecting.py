"""From a chunk of NanoEvents to flat events: the nominal ones, then each variation's."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import awkward as ak

from monster_hep.analysis.audit import audit, judge, varied_alike
from monster_hep.analysis.nanoevents import Branches
from monster_hep.analysis.selection import Selector, read_ids
from monster_hep.analysis.tables import Fields
from monster_hep.analysis.varying import Stored
from monster_hep.errors import InputError
from monster_hep.events.buffers import column_of
from monster_hep.events.flat import Events
from monster_hep.events.objects import Objects
from monster_hep.events.plausibility import Evidence
from monster_hep.io.inputs import InputFile
from monster_hep.io.options import ReadOptions
from monster_hep.io.plan import NONE, Plan
from monster_hep.io.variations import NOMINAL, NOSYS, chosen
from monster_hep.model.signature import Signature
from monster_hep.processor import variations
from monster_hep.processor.rows import Chunk
from monster_hep.processor.variations import Change, Request


@dataclass(frozen=True)
class Selected:
    """Some events. ``source`` is set for a variation in a tree of its own."""

    name: str
    events: Events
    ids: Fields
    source: ak.Array | None = None


@dataclass(frozen=True)
class Selection:
    """A chunk's nominal events, and its variations, which are selected one at a time."""

    nominal: Selected
    names: list[str]
    varied: Iterator[Selected]
    evidence: Evidence
    has_nosys: bool


@dataclass(frozen=True)
class Selecting:
    """How a processor selects: by a user's function, or by ``read`` and its ``given`` options."""

    signature: Signature
    function: Callable[[ak.Array], Objects] | None
    read: ReadOptions
    given: frozenset[str]
    prepare: Change | None
    request: Request

    def objects(self, events: ak.Array) -> Objects:
        """The nominal objects, as awkward arrays."""
        events = self._prepared(events)
        if self.function is None:
            return (branches := Branches(events)).objects(self._plan(branches))
        return self._own_objects(events)

    def __call__(self, events: ak.Array) -> Selection:
        opened, events = events, self._prepared(events)
        file = Path(str(InputFile(Chunk.of(opened).source))).name
        patterns, changes = self.request.patterns, dict[str, Change]()
        stored, evidence, flat = None, Evidence(), self._own_events
        if self.function is None:
            plan = self._plan(branches := Branches(events))
            stored = Stored.of(plan, branches.paths) if patterns else Stored(plan)
            flat = partial(_planned, select := Selector(plan))
        elif patterns:
            changes = variations.stored_changes(branches := Branches(events))
            events = changes.pop(NOMINAL)(events)
        changes |= variations.systematics(branches) if patterns else {}
        found = [*(stored.replacements if stored else ()), *changes]
        needed = stored.plan.without_weights().branches if stored else None
        trees = variations.trees(opened, needed) if patterns and not found else {}
        names = chosen(patterns, [*found, *trees])
        if twice := set(names) & self.request.functions.keys():
            raise InputError(f"{min(twice)} is a variation of the events already: rename yours")
        changes = {k: changes[k] for k in names if k in changes} | dict(self.request.functions)
        if stored is None:
            nominal = flat(events)
        else:
            stored = stored.only(names)
            columns = branches.columns(stored.branches)
            judge(evidence := audit(plan, columns, file))
            nominal = select(columns), read_ids(plan, columns)

        def varied() -> Iterator[Selected]:
            for name, each in stored.events(select, columns) if stored else ():
                yield Selected(name, each, nominal[1])
            for name, change in changes.items():
                yield Selected(name, *flat(variations.changed(name, change, events)))
            for name in (name for name in names if name in trees):
                yield Selected(name, *flat(self._prepared(tree := trees[name]())), tree)

        names += self.request.functions
        evidence += varied_alike(names, file) if self.request else Evidence()
        has_nosys = bool(patterns) and any(name.endswith(NOSYS) for name in branches.paths)
        return Selection(Selected(NOMINAL, *nominal), names, varied(), evidence, has_nosys)

    def _prepared(self, events: ak.Array) -> ak.Array:
        if not isinstance(events, ak.Array):
            raise InputError(
                "NeutrinoProcessor takes virtual or eager events: run it in a Runner, with "
                "DaskExecutor for a cluster. With mode='dask', call the reconstructor directly"
            )
        return variations.changed("prepare", self.prepare, events) if self.prepare else events

    def _plan(self, branches: Branches) -> Plan:
        read = self.read
        if "weight" in self.given:
            read = replace(read, weight=read.weight or (NONE,))
        elif "genWeight" in branches.paths:
            read = replace(read, weight=("genWeight",))
        if "truth" not in self.given:
            with suppress(InputError):  # collision data has none
                return branches.plan(replace(read, truth="auto"), self.signature).without_labels()
        return branches.plan(read, self.signature)

    def _own_objects(self, events: ak.Array) -> Objects:
        assert self.function is not None
        objects = self.function(events)
        if not isinstance(objects, Objects) or len(objects.lepton) != len(events):
            raise InputError(
                "select must return mh.Objects with a row for every event: to reject events, "
                "use ak.mask(lepton, passed) instead of slicing"
            )
        if objects.event is None and "event" in events.fields:
            objects = replace(objects, event=events["event"])
        return objects

    def _own_events(self, events: ak.Array) -> tuple[Events, Fields]:
        flat = self._own_objects(events).flat(self.signature)
        names = {"run": "run", "lumi": "luminosityBlock"}.items()
        ids = {k: column_of(x, events[x]).per_event() for k, x in names if x in events.fields}
        return flat, ids | ({} if flat.numbers is None else {"event": flat.numbers})


def _planned(select: Selector, events: ak.Array) -> tuple[Events, Fields]:
    columns = Branches(events).columns(select.plan.branches)
    return select(columns), read_ids(select.plan, columns)
