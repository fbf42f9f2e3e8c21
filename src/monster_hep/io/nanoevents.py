"""The files' selection and truth, applied to coffea's NanoEvents."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from functools import partial, reduce
from operator import getitem
from typing import Any

import awkward as ak

from monster_hep.columnar import lazy
from monster_hep.columnar.columns import Column
from monster_hep.columnar.objects import Objects
from monster_hep.errors import InputError
from monster_hep.io.layout import Layout, Table, load_layout
from monster_hep.io.options import ReadOptions
from monster_hep.io.plan import Plan, find_layout, make_plan, truth_tables
from monster_hep.io.selection import Columns, match_jet, read_truth, select

_CANDIDATE = "PtEtaPhiMCandidate"
_DELPHES_FIELD = "Jet.PT"
_DIRECTION = ("pt", "eta", "phi")


def select_objects(
    events: ak.Array,
    *,
    btag: str | None = None,
    met: str | None = None,
    min_jets: int = 0,
    min_btags: int = 0,
    truth: str | None = None,
    weight: str | None = None,
    met_resolution: float | str | None = None,
    extras: Iterable[str] = (),
    layout: str | os.PathLike[str] | None = None,
) -> Objects:
    """Select each event's lepton, jets and MET as ``monster-hep apply`` does.

    Only the branches that the selection needs are read. The options are those of
    ``ReadOptions``; ``layout`` describes events opened with ``BaseSchema``.

    Returns:
        A row per event, with no lepton where it is not selected. The lepton and the jets are
        coffea four-vectors, and the jets are all of the event's, in their order.
    """
    options = ReadOptions(
        btag=btag,
        met=met,
        min_jets=min_jets,
        min_btags=min_btags,
        truth=truth,
        weight=weight,
        met_resolution=met_resolution,
        extras=tuple(extras),
    )
    paths = _branch_paths(events)
    plan = make_plan(load_layout(layout) if layout else find_layout(paths), options, paths)
    # NanoAOD's objects add only to candidates, and Delphes's to none.
    record = "PtEtaPhiMLorentzVector" if _DELPHES_FIELD in paths else _CANDIDATE
    found = _compute(
        partial(_select, plan, record),
        {name: _field(events, paths[name]) for name in plan.branches},
    )
    parts = {name: found[name] for name in found.fields}
    parts["extras"] = {name: parts.pop(f"extra {name}") for name in plan.extras}
    return Objects(**{"met_resolution": met_resolution, **parts})


def truth_neutrino(events: ak.Array) -> ak.Array:
    """The neutrino of the one W that decays to an electron or a muon.

    Args:
        events: Simulated NanoAOD or Delphes events, or events with a ``GenNu`` collection.

    Returns:
        pt, eta, phi and mass per event. None where there is no such neutrino or more than one,
        and where a W decays to a tau.
    """
    layout, tables, arrays = _truth_inputs(events, with_b=False)
    return _compute(partial(_neutrino, tables, layout.units), arrays)


def truth_leptonic_b(events: ak.Array, jets: ak.Array) -> ak.Array:
    """Which of ``jets`` comes from the b quark of the top that gave ``truth_neutrino``.

    Args:
        events: As for ``truth_neutrino``.
        jets: Any selection of each event's jets, with pt, eta and phi.

    Returns:
        The index into ``jets`` of the jet nearest to the quark. None where no jet is within 0.4
        of it, or the event has no such top.
    """
    layout, tables, arrays = _truth_inputs(events, with_b=True)
    if tables.keys() == {"truth"}:
        raise InputError("events has neither a generator record nor Jet_origin to label jets with")
    # Padding becomes a jet without momentum, so that the index counts the jets as passed.
    arrays |= {f"jets.{name}": ak.fill_none(getattr(jets, name), 0, axis=1) for name in _DIRECTION}
    return _compute(partial(_leptonic_b, tables, layout.units), arrays)


def _branch_paths(events: ak.Array) -> dict[str, tuple[str, ...]]:
    """The file's name for each field of the events, undoing the schema's grouping."""
    columns = events.layout.form.columns()
    separator = "." if _DELPHES_FIELD in columns else "_"
    paths = [(name,) if name in events.fields else tuple(name.split(".")) for name in columns]
    return {separator.join(path): path for path in paths}


def _field(events: ak.Array, path: tuple[str, ...]) -> ak.Array:
    if not isinstance(events, ak.Array):
        return events[path]
    # Through the layout, which spares coffea's checks of a collection for each of its fields.
    return ak.Array(reduce(getitem, path, events.layout))


def _truth_inputs(
    events: ak.Array, *, with_b: bool
) -> tuple[Layout, dict[str, Table], dict[str, ak.Array]]:
    paths = _branch_paths(events)
    layout = load_layout("delphes" if _DELPHES_FIELD in paths else "nanoaod")
    tables = truth_tables(layout, "auto", paths)
    if not with_b:
        tables.pop("label", None)
    names = [name for table in tables.values() for name in table.needs()]
    return layout, tables, {name: _field(events, paths[name]) for name in names}


def _compute(function: Callable[[Columns], ak.Array], arrays: Mapping[str, ak.Array]) -> ak.Array:
    return lazy.call(partial(_on_columns, function), arrays, {})


def _on_columns(function: Callable[[Columns], ak.Array], /, **arrays: ak.Array) -> ak.Array:
    return function({name: Column.of(name, array) for name, array in arrays.items()})


def _select(plan: Plan, record: str, columns: Columns) -> ak.Array:
    from coffea.nanoevents.methods import candidate

    objects = select(plan, columns)
    parts: dict[str, Any] = {each.name: getattr(objects, each.name) for each in fields(objects)}
    parts |= {f"extra {name}": values for name, values in parts.pop("extras").items()}
    for name in ("lepton", "jets"):
        if record == _CANDIDATE and "charge" not in parts[name].fields:
            parts[name] = ak.with_field(parts[name], 0, "charge")
        parts[name] = ak.with_name(parts[name], record)
    arrays = {name: part for name, part in parts.items() if hasattr(part, "__len__")}
    return ak.zip(arrays, depth_limit=1, behavior=candidate.behavior)


def _neutrino(tables: Mapping[str, Table], units: float, columns: Columns) -> ak.Array:
    return read_truth(tables, columns, units, with_b=False)[0]


def _leptonic_b(tables: Mapping[str, Table], units: float, columns: Columns) -> ak.Array:
    quark = read_truth(tables, columns, units)[1]
    assert quark is not None
    like = columns["jets.pt"]
    if len(like) != len(quark["pt"]):
        raise InputError(f"jets has {len(like)} events, but events has {len(quark['pt'])}")
    return match_jet(quark, {name: columns[f"jets.{name}"].values for name in _DIRECTION}, like)
