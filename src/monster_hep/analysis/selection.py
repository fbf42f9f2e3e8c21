"""From branches to selected events, for files and NanoEvents alike."""

from typing import Any

import numpy as np

from monster_hep.analysis.tables import (
    Columns,
    Fields,
    collection,
    first,
    pass_all,
    passes,
    prefixed,
    single,
)
from monster_hep.analysis.truth import true_event
from monster_hep.arrays import Array, Mask, scatter
from monster_hep.events.cleaning import passes_jet_cuts
from monster_hep.events.conditions import covariance_rows
from monster_hep.events.flat import Events, Status
from monster_hep.events.vectors import LIGHTEST_MUON
from monster_hep.io.layout import LEPTON_TABLES
from monster_hep.io.plan import Plan
from monster_hep.model.info import JetCuts
from monster_hep.model.signature import LEPTON_PREFIXES, extra

_ELECTRON, _MUON = 11, 13
_ELECTRON_MASS, _MUON_MASS = 0.000511, 0.10566
_COUNTED_JETS = JetCuts()


# A damaged event must cost that event only, and the reconstruction counts it.
@np.errstate(all="ignore")
def select(plan: Plan, columns: Columns) -> Events:
    """Every event's objects in GeV. One that is not selected has the status ``NO_LEPTON``."""
    table = plan.tables["jets"]
    assert table.btag is not None
    like = first(table, columns)
    jets = collection(table, columns, plan.units) | {"btag": passes(table.btag, columns, like)}
    if table.cuts:
        # Zeroed rather than removed, so that an index still counts the file's jets.
        kept = pass_all(table, columns)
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

    found |= prefixed("met_", single(plan.tables["met"], columns, plan.units))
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
        truth=true_event(plan, columns, found, jets, like),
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
    like = first(table, columns)
    fields = collection(table, columns, plan.units)
    if "charge" in table.branches:
        fields["charge"] = columns[table.branches["charge"]].beside(like)
    if key == "lepton" and not table.is_muon:
        fields["is_muon"] = fields["mass"] > LIGHTEST_MUON
    else:
        is_muon = passes(table.is_muon, columns, like) if table.is_muon else key == "muon"
        fields["is_muon"] = np.broadcast_to(is_muon, like.values.shape)
        if "mass" not in table.branches:  # Rounding swamps a lepton mass taken from its energy.
            masses = np.float32(_MUON_MASS), np.float32(_ELECTRON_MASS)
            fields["mass"] = np.where(fields["is_muon"], *masses)
    # NaN passes, so that its event is counted as damaged rather than as having no lepton.
    outside = (fields["pt"] <= table.min_pt) | (np.abs(fields["eta"]) >= table.max_eta)
    kept = np.flatnonzero(~outside & pass_all(table, columns))
    return {name: values[kept] for name, values in fields.items()}, like.rows[kept]


def pdg_ids(is_muon: Array, charge: Array | int) -> Array:
    """The PDG numbers of charged leptons."""
    return np.where(is_muon, np.int32(_MUON), np.int32(_ELECTRON)) * np.where(charge > 0, -1, 1)
