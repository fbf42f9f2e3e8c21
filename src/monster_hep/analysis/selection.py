"""From branches to selected events, for files and NanoEvents alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from monster_hep.arrays import Array, Column, Mask, scatter
from monster_hep.events.cleaning import passes_jet_cuts
from monster_hep.events.conditions import covariance_rows
from monster_hep.events.flat import Events, Status
from monster_hep.events.vectors import LIGHTEST_MUON, polar
from monster_hep.io.cuts import Cut
from monster_hep.io.layout import LEPTON_TABLES, Table
from monster_hep.io.plan import Plan
from monster_hep.model.info import JetCuts
from monster_hep.model.signature import LEPTON_PREFIXES, extra
from monster_hep.physics.truth import GeneratorRecord, nearest_jet

Columns = Mapping[str, Column]
Fields = dict[str, Array]

_ELECTRON, _MUON = 11, 13
_ELECTRON_MASS, _MUON_MASS = 0.000511, 0.10566
_COUNTED_JETS = JetCuts()


# A damaged event must cost that event only, and the reconstruction counts it.
@np.errstate(all="ignore")
def select(plan: Plan, columns: Columns) -> Events:
    """Every event's objects in GeV. One that is not selected has the status ``NO_LEPTON``."""
    table = plan.tables["jets"]
    assert table.btag is not None
    like = _first(table, columns)
    jets = _collection(table, columns, plan.units) | {"btag": _passes(table.btag, columns, like)}
    if table.cuts:
        # Zeroed rather than removed, so that an index still counts the file's jets.
        kept = _pass_all(table, columns)
        jets = {name: np.where(kept, x, x.dtype.type(0)) for name, x in jets.items()}

    found, selected = _only_leptons(plan, columns, len(like))
    for cut in plan.cuts:
        selected &= cut.passes(columns[cut.branch].per_event())
    if plan.min_jets or plan.min_btags:
        leptons = [
            (found[f"{prefix}eta"][like.rows], found[f"{prefix}phi"][like.rows])
            for prefix in LEPTON_PREFIXES[: plan.leptons]
        ]
        counted = passes_jet_cuts(jets, leptons, _COUNTED_JETS)
        for which, least in ((counted, plan.min_jets), (counted & jets["btag"], plan.min_btags)):
            selected &= np.bincount(like.rows[which], minlength=len(like)) >= least

    found |= _prefixed("met_", _single(plan.tables["met"], columns, plan.units))
    constants = _conditions(plan, columns, found)
    for name, branch in plan.extras.items():
        if columns[branch].offsets is not None and branch.startswith(table.prefix):
            jets[extra(name)] = columns[branch].beside(like)
        else:
            found[extra(name)] = columns[branch].per_event()
    numbers = read_ids(plan, columns).get("event")
    weights = [columns[name].per_event().astype(float) for name in plan.weights]
    return Events(
        status=np.where(selected, np.uint8(Status.OK), np.uint8(Status.NO_LEPTON)),
        columns=found,
        jets=jets,
        counts=np.diff(like.lists),
        constants=constants,
        numbers=None if numbers is None else numbers.astype(np.int64),
        truth=_truth(plan, columns, found, jets, like),
        weight=np.prod(weights, axis=0) if weights else None,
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


def _truth(plan: Plan, columns: Columns, found: Fields, jets: Fields, like: Column) -> Fields:
    if not plan.tables.keys() & {"truth", "particles"}:
        return {}
    lepton = {name: found[f"lepton_{name}"] for name in ("eta", "phi")}
    truth, quark = read_truth(plan.tables, columns, plan.units, lepton, labels=plan.labels)
    if quark is not None:
        truth["b_index"] = nearest_jet(quark, jets, like)
    for key, table in plan.tables.items():
        if (name := key.removeprefix("target ")) != key and table.jet:
            marked = _marked(table.jet, columns, like)
            truth[f"{name}_index"] = index = np.full(len(like), -1)
            index[like.rows[marked]] = marked - like.lists[like.rows[marked]]
        elif name != key:
            truth |= _prefixed(f"{name}_", _known(_single(table, columns, plan.units)))
    return truth


@np.errstate(all="ignore")
def read_truth(
    tables: Mapping[str, Table],
    columns: Columns,
    units: float,
    lepton: Fields | None,
    *,
    labels: bool,
) -> tuple[Fields, Fields | None]:
    """The true neutrino; with ``labels``, its decay and top mass, and its b quark's direction."""
    quark = None
    if "particles" in tables:
        branches = tables["particles"].branches
        record = GeneratorRecord({role: columns[name] for role, name in branches.items()}, lepton)
        truth = _prefixed("neutrino_", _known(polar(record.neutrino(), units)))
        if labels:
            truth |= {"decay": record.decay(), "top_mass": record.top_mass() * units}
            quark = record.leptonic_b()
    else:
        stored = {role: columns[at].per_event() for role, at in tables["truth"].branches.items()}
        truth = _prefixed("neutrino_", _known(polar(stored, units)))
        truth |= {"decay": stored["decay"]} if "decay" in stored else {}
        truth |= {"top_mass": stored["top_mass"] * units} if "top_mass" in stored else {}
    if (label := tables.get("label")) and label.leptonic_b:
        like = _first(label, columns)
        marked = _marked(label.leptonic_b, columns, like)
        quark = {
            name: scatter(values[marked], like.rows[marked], len(like))
            for name, values in _collection(label, columns, units).items()
        }
    return truth, quark


def _known(vector: Fields) -> Fields:
    """Ntuples mark a missing particle with zeros or a negative number; here it is NaN."""
    known = np.isfinite(list(vector.values())).all(axis=0) & (vector["pt"] > 0)
    return vector if known.all() else {k: np.where(known, x, np.nan) for k, x in vector.items()}


def _marked(cut: Cut, columns: Columns, like: Column) -> Array:
    """The jets that pass, reversed, so that the first of several in an event is written last."""
    return np.flatnonzero(_passes(cut, columns, like))[::-1]


def _only_leptons(plan: Plan, columns: Columns, length: int) -> tuple[Fields, Mask]:
    """Each event's leptons that pass the cuts, hardest first, and whether there are just enough."""
    found = [_leptons(key, plan, columns) for key in LEPTON_TABLES if key in plan.tables]
    rows = np.concatenate([rows for _, rows in found])
    leptons = {
        name: np.concatenate([fields[name] for fields, _ in found])
        for name in found[0][0]
        if all(name in fields for fields, _ in found)
    }
    selected = np.bincount(rows, minlength=length) == plan.leptons
    order = np.flatnonzero(selected[rows])
    if plan.leptons > 1:
        order = order[np.lexsort((-leptons["pt"][order], rows[order]))]
    chosen: Fields = {}
    for rank, prefix in enumerate(LEPTON_PREFIXES[: plan.leptons]):
        at = order[rank :: plan.leptons]
        events = rows[at]
        chosen |= {prefix + name: scatter(x[at], events, length) for name, x in leptons.items()}
    return chosen, selected


def _leptons(key: str, plan: Plan, columns: Columns) -> tuple[Fields, Array]:
    table = plan.tables[key]
    like = _first(table, columns)
    fields = _collection(table, columns, plan.units)
    if "charge" in table.branches:
        fields["charge"] = columns[table.branches["charge"]].beside(like)
    if key == "lepton" and not table.is_muon:
        fields["is_muon"] = fields["mass"] > LIGHTEST_MUON
    else:
        is_muon = _passes(table.is_muon, columns, like) if table.is_muon else key == "muon"
        fields["is_muon"] = np.broadcast_to(is_muon, like.values.shape)
        if "mass" not in table.branches:  # Rounding swamps a lepton mass taken from its energy.
            masses = np.float32(_MUON_MASS), np.float32(_ELECTRON_MASS)
            fields["mass"] = np.where(fields["is_muon"], *masses)
    # NaN passes, so that its event is counted as damaged rather than as having no lepton.
    outside = (fields["pt"] <= table.min_pt) | (np.abs(fields["eta"]) >= table.max_eta)
    kept = np.flatnonzero(~outside & _pass_all(table, columns))
    return {name: values[kept] for name, values in fields.items()}, like.rows[kept]


def pdg_ids(is_muon: Array, charge: Array | int) -> Array:
    """The PDG numbers of charged leptons."""
    return np.where(is_muon, np.int32(_MUON), np.int32(_ELECTRON)) * np.where(charge > 0, -1, 1)


def _prefixed(prefix: str, fields: Fields) -> Fields:
    return {prefix + name: values for name, values in fields.items()}


def _first(table: Table, columns: Columns) -> Column:
    return columns[next(iter(table.branches.values()))]


def _passes(cut: Cut, columns: Columns, like: Column) -> Mask:
    return cut.passes(columns[cut.branch].beside(like))


def _pass_all(table: Table, columns: Columns) -> Mask:
    like = _first(table, columns)
    passed = np.ones(len(like.values), bool)
    for cut in table.cuts:
        passed &= _passes(cut, columns, like)
    return passed


def _collection(table: Table, columns: Columns, units: float) -> Fields:
    like = _first(table, columns)
    return polar({role: columns[at].beside(like) for role, at in table.branches.items()}, units)


def _single(table: Table, columns: Columns, units: float) -> Fields:
    return polar({role: columns[at].per_event() for role, at in table.branches.items()}, units)
