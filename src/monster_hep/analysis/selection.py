"""From branches to selected events, for files and NanoEvents alike."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import numpy as np

from monster_hep.analysis.tables import (
    Columns,
    Fields,
    collection,
    event_passes,
    first,
    pass_all,
    passes,
    prefixed,
    single,
)
from monster_hep.analysis.truth import true_event
from monster_hep.arrays import Array, Column, Mask, absent
from monster_hep.events.cleaning import passes_jet_cuts
from monster_hep.events.conditions import covariance_rows
from monster_hep.events.flat import Events, Status
from monster_hep.events.vectors import LIGHTEST_MUON
from monster_hep.io.layout import LEPTON_TABLES, Table
from monster_hep.io.plan import Plan
from monster_hep.model.info import JetCuts
from monster_hep.model.signature import LEPTON_PREFIXES, extra

_ELECTRON, _MUON = 11, 13
_ELECTRON_MASS, _MUON_MASS = 0.000511, 0.10566
_COUNTED_JETS = JetCuts()

T = TypeVar("T")


def select(plan: Plan, columns: Columns) -> Events:
    """Every event's objects in GeV. One that is not selected has the status ``NO_LEPTON``."""
    return Selector(plan)(columns)


class Selector:
    """Selects a chunk, then its variations, for which it redoes only what their branches change."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self._first = plan, dict[str, tuple[list[Column], Any]]()

    def _part(
        self, name: str, tables: Iterable[Table], columns: Columns, make: Callable[[], T]
    ) -> T:
        inputs = [columns[branch] for table in tables for branch in table.needs()]
        if name not in self._first:
            self._first[name] = inputs, make()
        elif not all(map(Column.equals, inputs, self._first[name][0])):
            return make()
        return cast(T, self._first[name][1])

    # A damaged event must cost that event only, and the reconstruction counts it.
    @np.errstate(all="ignore")
    def __call__(self, columns: Columns) -> Events:
        plan, table = self.plan, self.plan.tables["jets"]
        like = first(table, columns)
        of_leptons = [plan.tables[key] for key in LEPTON_TABLES if key in plan.tables]
        jets = dict(self._part("jets", [table], columns, lambda: _jets(plan, columns)))
        leptons, selected = self._part(
            "leptons", of_leptons, columns, lambda: _only_leptons(plan, columns, len(like))
        )
        for cut in plan.cuts:
            selected = selected & event_passes(cut, columns)
        if plan.min_jets or plan.min_btags:
            selected = selected & _has_jets(plan, leptons, jets, like)
        found = leptons | prefixed("met_", single(plan.tables["met"], columns, plan.units))
        constants = _conditions(plan, columns, found)
        for name, branch in plan.extras.items():
            if columns[branch].offsets is not None and branch.startswith(table.prefix):
                jets[extra(name)] = columns[branch].beside(like)
            else:
                found[extra(name)] = columns[branch].per_event()
        numbers = read_ids(plan, columns).get("event")
        of_truth = [x for key, x in plan.tables.items() if key not in ("jets", "met")]
        of_truth += [table] * plan.labels
        return Events(
            status=np.where(selected, np.uint8(Status.OK), np.uint8(Status.NO_LEPTON)),
            columns=found,
            jets=jets,
            counts=np.diff(like.lists),
            constants=constants,
            numbers=None if numbers is None else numbers.astype(np.int64),
            truth=self._part(
                "truth", of_truth, columns, lambda: true_event(plan, columns, leptons, jets, like)
            ),
            weight=_weight(plan, columns),
        )


def _jets(plan: Plan, columns: Columns) -> Fields:
    table = plan.tables["jets"]
    like = first(table, columns)
    tags = passes(table.btag, columns, like) if table.btag else np.zeros(len(like.values), bool)
    jets = collection(table, columns, plan.units) | {"btag": tags}
    if not table.cuts:
        return jets
    # Zeroed rather than removed, so that an index still counts the file's jets.
    kept = pass_all(table, columns)
    return {name: np.where(kept, x, x.dtype.type(0)) for name, x in jets.items()}


def _has_jets(plan: Plan, leptons: Fields, jets: Fields, like: Column) -> Mask:
    directions = [
        (leptons[f"{prefix}eta"][like.rows], leptons[f"{prefix}phi"][like.rows])
        for prefix in LEPTON_PREFIXES[: plan.leptons]
    ]
    counted = passes_jet_cuts(jets, directions, _COUNTED_JETS)
    every, tagged = (
        np.bincount(like.rows[which], minlength=len(like))
        for which in (counted, counted & jets["btag"])
    )
    return np.asarray((every >= plan.min_jets) & (tagged >= plan.min_btags))


def _weight(plan: Plan, columns: Columns) -> Array | None:
    if not plan.weights:
        return None
    weight: Array = np.prod([columns[k].per_event().astype(float) for k in plan.weights], axis=0)
    return (
        np.where(event_passes(plan.unweighted, columns), 1, weight) if plan.unweighted else weight
    )


def read_ids(plan: Plan, columns: Columns) -> Fields:
    """Those of ``run``, ``lumi`` and ``event`` that the file has."""
    branches = plan.tables["ids"].branches if "ids" in plan.tables else {}
    return {role: columns[name].per_event() for role, name in branches.items()}


def _conditions(plan: Plan, columns: Columns, found: Fields) -> dict[str, float]:
    """Return those that are the same for all events, and add the others to ``found``."""

    def value(given: float | str, power: int) -> Any:
        is_branch = isinstance(given, str)
        return (
            columns[str(given)].per_event() * plan.units**power if is_branch else np.float64(given)
        )

    rows = {k: value(x, 1) for k, x in plan.conditions.items() if k != "met_covariance"}
    if "met_covariance" in plan.conditions:
        xx, xy, yy = (value(part, 2) for part in plan.conditions["met_covariance"])
        rows |= covariance_rows(xx, xy, yy, 1)
    found |= {name: x for name, x in rows.items() if x.ndim}
    return {name: float(x) for name, x in rows.items() if not x.ndim}


def _only_leptons(plan: Plan, columns: Columns, length: int) -> tuple[Fields, Mask]:
    """Each event's leptons that pass the cuts, hardest first, and whether there are just enough."""
    found = [_leptons(key, plan, columns) for key in LEPTON_TABLES if key in plan.tables]
    rows = np.concatenate([rows for _, rows in found])
    selected = np.bincount(rows, minlength=length) == plan.leptons
    order = np.flatnonzero(selected[rows])
    leptons = {
        name: np.concatenate([fields[name] for fields, _ in found] + [absent(found[0][0][name])])
        for name in found[0][0]
        if all(name in fields for fields, _ in found)
    }
    if plan.leptons > 1:
        order = order[np.lexsort((-leptons["pt"][order], rows[order]))]
    chosen: Fields = {}
    for rank, prefix in enumerate(LEPTON_PREFIXES[: plan.leptons]):
        at, source = order[rank :: plan.leptons], np.full(length, len(rows))
        source[rows[at]] = at
        chosen |= {prefix + name: values.take(source) for name, values in leptons.items()}
    return chosen, selected


def _leptons(key: str, plan: Plan, columns: Columns) -> tuple[Fields, Array]:
    table = plan.tables[key]
    like = first(table, columns)
    fields = collection(table, columns, plan.units)
    if "charge" in table.branches:
        fields["charge"] = columns[table.branches["charge"]].beside(like)
    is_muon: Any = None if key == "lepton" else key == "muon"
    if "pdg_id" in table.branches:
        numbers = columns[table.branches["pdg_id"]].beside(like).astype(np.int32)
        fields["charge"], is_muon = -np.sign(numbers), abs(numbers) == _MUON
    is_muon = passes(table.is_muon, columns, like) if table.is_muon else is_muon
    if is_muon is None:
        fields["is_muon"] = fields["mass"] > LIGHTEST_MUON
    else:
        fields["is_muon"] = np.broadcast_to(is_muon, like.values.shape)
        if "mass" not in table.branches:  # Rounding swamps a lepton mass taken from its energy.
            masses = np.float32(_MUON_MASS), np.float32(_ELECTRON_MASS)
            fields["mass"] = np.where(fields["is_muon"], *masses)
    # NaN passes, so that its event is counted as damaged rather than as having no lepton.
    outside = (fields["pt"] <= table.min_pt) | (np.abs(fields["eta"]) >= table.max_eta)
    kept = np.flatnonzero(~outside & pass_all(table, columns))
    if len(kept) == len(like.values):
        return fields, like.rows
    return {name: values[kept] for name, values in fields.items()}, like.rows[kept]


def pdg_ids(is_muon: Array, charge: Array | int) -> Array:
    """The PDG numbers of charged leptons."""
    return np.where(is_muon, np.int32(_MUON), np.int32(_ELECTRON)) * np.where(charge > 0, -1, 1)
