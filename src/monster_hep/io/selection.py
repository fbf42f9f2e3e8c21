"""From branches to selected objects, for files and NanoEvents alike."""

from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np

from monster_hep.cleaning import JetCuts, passes_jet_cuts
from monster_hep.columnar.columns import Array, Column, as_awkward, scatter
from monster_hep.columnar.objects import Objects
from monster_hep.columnar.truth import GeneratorRecord, nearest_jet
from monster_hep.columnar.vectors import momentum_reader
from monster_hep.io.cuts import Cut
from monster_hep.io.layout import LEPTON_TABLES, Table
from monster_hep.io.plan import Plan

Columns = Mapping[str, Column]
Fields = dict[str, Array]

_ELECTRON, _MUON = 11, 13
_ELECTRON_MASS, _MUON_MASS = 0.000511, 0.10566


# A damaged event must cost that event only, and the reconstruction counts it.
@np.errstate(all="ignore")
def select(plan: Plan, columns: Columns) -> Objects:
    """The objects of every event, in GeV, with no lepton where the event is not selected."""
    table = plan.tables["jets"]
    assert table.btag is not None
    like = _first(table, columns)
    jets = _collection(table, columns, plan.units)
    btag = _passes(table.btag, columns, like)
    if table.cuts:
        # Zeroed rather than removed, so that an index still counts the file's jets.
        kept = _pass_all(table, columns)
        jets = {name: np.where(kept, values, 0) for name, values in jets.items()}
        btag = btag & kept

    lepton, selected = _only_lepton(plan, columns, len(like))
    for cut in plan.cuts:
        selected &= cut.passes(columns[cut.branch].per_event())
    if plan.min_jets or plan.min_btags:
        momenta = [jets[name] for name in ("pt", "eta", "phi")]
        counted = passes_jet_cuts(
            momenta, lepton["eta"][like.rows], lepton["phi"][like.rows], JetCuts()
        )
        for which, least in ((counted, plan.min_jets), (counted & btag, plan.min_btags)):
            selected &= np.bincount(like.rows[which], minlength=len(like)) >= least

    resolution: Any = plan.met_resolution
    if isinstance(resolution, str):
        resolution = columns[resolution].per_event() * plan.units
    has_truth = plan.tables.keys() & {"truth", "particles"}
    neutrino, quark = read_truth(plan.tables, columns, plan.units) if has_truth else (None, None)
    return Objects(
        lepton=as_awkward(lepton, valid=selected),
        jets=as_awkward(jets, offsets=like.lists),
        met=as_awkward(_single(plan.tables["met"], columns, plan.units)),
        btag=as_awkward(btag, offsets=like.lists),
        event=read_ids(plan, columns).get("event"),
        met_resolution=resolution,
        extras={name: _extra(columns[at], table, like) for name, at in plan.extras.items()},
        truth=neutrino,
        leptonic_b=None if quark is None else match_jet(quark, jets, like),
        weight=None if plan.weight is None else columns[plan.weight].per_event(),
    )


def read_ids(plan: Plan, columns: Columns) -> Fields:
    """Those of ``run``, ``lumi`` and ``event`` that the file has."""
    branches = plan.tables.get("ids", Table()).branches
    return {role: columns[name].per_event() for role, name in branches.items()}


@np.errstate(all="ignore")
def read_truth(
    tables: Mapping[str, Table], columns: Columns, units: float, *, with_b: bool = True
) -> tuple[ak.Array, Fields | None]:
    """The true neutrino, and the direction of the leptonic b if wanted and the file tells it."""
    quark = None
    if "particles" in tables:
        branches = tables["particles"].branches
        record = GeneratorRecord({role: columns[name] for role, name in branches.items()})
        neutrino = _polar(record.neutrino(), units)
        quark = record.leptonic_b() if with_b else None
    else:
        neutrino = _single(tables["truth"], columns, units)
    if with_b and (label := tables.get("label")) and label.leptonic_b:
        like = _first(label, columns)
        # Reversed, so that the first of several labelled jets is written last.
        marked = np.flatnonzero(_passes(label.leptonic_b, columns, like))[::-1]
        quark = {
            name: scatter(values[marked], like.rows[marked], len(like))
            for name, values in _collection(label, columns, units).items()
        }
    # Ntuples mark a missing neutrino with zeros or a negative number.
    valid = np.isfinite(list(neutrino.values())).all(axis=0) & (neutrino["pt"] > 0)
    return as_awkward(neutrino, valid=valid), quark


def match_jet(quark: Fields, jets: Fields, like: Column) -> ak.Array:
    """The index of the jet that belongs to a quark, or None."""
    index = nearest_jet(quark, jets, like)
    return as_awkward(index, valid=index >= 0)


def _only_lepton(plan: Plan, columns: Columns, length: int) -> tuple[Fields, Array]:
    """A lepton of each event that passes the cuts, and whether it is the only one."""
    found = [_leptons(key, plan, columns) for key in LEPTON_TABLES if key in plan.tables]
    rows = np.concatenate([rows for _, rows in found])
    lepton = {
        name: scatter(np.concatenate([fields[name] for fields, _ in found]), rows, length)
        for name in found[0][0]
        if all(name in fields for fields, _ in found)
    }
    return lepton, np.bincount(rows, minlength=length) == 1


def _leptons(key: str, plan: Plan, columns: Columns) -> tuple[Fields, Array]:
    table = plan.tables[key]
    like = _first(table, columns)
    fields = _collection(table, columns, plan.units)
    if key != "lepton" or table.is_muon:
        is_muon = _passes(table.is_muon, columns, like) if table.is_muon else key == "muon"
        sign = np.where(fields.get("charge", -1) > 0, np.int32(-1), np.int32(1))
        pdg_id = sign * np.where(is_muon, np.int32(_MUON), np.int32(_ELECTRON))
        fields["pdgId"] = np.broadcast_to(pdg_id, like.values.shape)
        if "mass" not in table.branches:  # Rounding swamps a lepton mass taken from its energy.
            mass = np.where(is_muon, np.float32(_MUON_MASS), np.float32(_ELECTRON_MASS))
            fields["mass"] = np.broadcast_to(mass, like.values.shape)
    # NaN passes, so that its event is counted as damaged rather than as having no lepton.
    outside = (fields["pt"] <= table.min_pt) | (np.abs(fields["eta"]) >= table.max_eta)
    kept = np.flatnonzero(~outside & _pass_all(table, columns))
    return {name: values[kept] for name, values in fields.items()}, like.rows[kept]


def _first(table: Table, columns: Columns) -> Column:
    return columns[next(iter(table.branches.values()))]


def _passes(cut: Cut, columns: Columns, like: Column) -> Array:
    return cut.passes(columns[cut.branch].beside(like))


def _pass_all(table: Table, columns: Columns) -> Array:
    like = _first(table, columns)
    passed = np.ones(len(like.values), bool)
    for cut in table.cuts:
        passed &= _passes(cut, columns, like)
    return passed


def _collection(table: Table, columns: Columns, units: float) -> Fields:
    like = _first(table, columns)
    return _polar({role: columns[at].beside(like) for role, at in table.branches.items()}, units)


def _single(table: Table, columns: Columns, units: float) -> Fields:
    return _polar({role: columns[at].per_event() for role, at in table.branches.items()}, units)


def _polar(stored: Fields, units: float) -> Fields:
    """Turn stored quantities into pt and phi and, unless they are MET, eta and mass, in GeV."""
    read = momentum_reader("particle" if stored.keys() & {"eta", "pz"} else "met", "layout", units)
    record = as_awkward(stored).layout
    values, _ = read(record, slice(0, len(record)))
    names = ("pt", "phi") if len(values) == 2 else ("pt", "eta", "phi", "mass")
    charge = {"charge": stored["charge"]} if "charge" in stored else {}
    return dict(zip(names, values, strict=True)) | charge


def _extra(column: Column, jets: Table, like: Column) -> Any:
    if column.offsets is not None and column.name.startswith(jets.prefix):
        return as_awkward(column.beside(like), offsets=like.lists)
    return column.per_event()
