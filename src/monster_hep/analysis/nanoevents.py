"""The files' selection and truth, applied to coffea's NanoEvents."""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from operator import getitem
from typing import Any

import awkward as ak
import numpy as np

from monster_hep.analysis.audit import audit, judge
from monster_hep.analysis.selection import Columns, Fields, pdg_ids, read_truth, select
from monster_hep.arrays import Array
from monster_hep.errors import InputError
from monster_hep.events import lazy
from monster_hep.events.buffers import Layout as Node
from monster_hep.events.buffers import column_of
from monster_hep.events.objects import Objects
from monster_hep.events.results import CANDIDATE, lists, optional, records
from monster_hep.io.layout import Layout, Table, load_layout
from monster_hep.io.options import ReadOptions
from monster_hep.io.plan import Plan, find_layout, make_plan, truth_tables, without_labels
from monster_hep.model.signature import DIRECTION, LEPTON_PREFIXES, VECTOR, Signature, extra
from monster_hep.options import accepts
from monster_hep.physics.truth import nearest_jet

_DELPHES_FIELD = "Jet.PT"


class Branches:
    """NanoEvents as the file that they came from, undoing the schema's grouping."""

    def __init__(self, events: ak.Array) -> None:
        columns, self._events = events.layout.form.columns(), events
        self.is_delphes = _DELPHES_FIELD in columns
        top = set(events.fields)
        paths = [(name,) if name in top else tuple(name.split(".")) for name in columns]
        self.paths = {("." if self.is_delphes else "_").join(path): path for path in paths}

    def plan(self, options: ReadOptions, signature: Signature | None = None) -> Plan:
        """Settle what to read."""
        layout = load_layout(options.layout) if options.layout else find_layout(self.paths)
        return make_plan(layout, options, self.paths, signature)

    def arrays(self, names: list[str]) -> dict[str, ak.Array]:
        """Some branches, still unread."""
        if not isinstance(self._events, ak.Array):
            return {name: self._events[self.paths[name]] for name in names}
        # Through the layout, which spares coffea's checks of a collection for each of its fields.
        return {k: ak.Array(reduce(getitem, self.paths[k], self._events.layout)) for k in names}

    def columns(self, names: list[str]) -> Columns:
        """Some branches, read."""
        return {name: column_of(name, array) for name, array in self.arrays(names).items()}

    def objects(self, plan: Plan) -> Objects:
        """The selected objects, as lazy as the events."""
        # NanoAOD's objects add only to candidates, and Delphes's to none.
        record = "PtEtaPhiMLorentzVector" if self.is_delphes else CANDIDATE
        found = _compute(partial(_select, plan, record), self.arrays(plan.branches))
        parts = {name: found[name] for name in found.fields}
        parts["extras"] = {name: parts.pop(extra(name)) for name in plan.extras}
        if "met_covariance" in plan.conditions:
            parts["met_covariance"] = tuple(
                self.arrays([x])[x] * plan.units**2 if isinstance(x, str) else x
                for x in plan.conditions["met_covariance"]
            )
            parts.pop("met_resolution", None)
        return Objects(**{**plan.conditions, **parts})


@accepts(ReadOptions, without=("tree",))
def select_objects(events: ak.Array, *, options: dict[str, Any]) -> Objects:
    """Select each event's lepton, jets and MET as ``monster-hep apply`` does.

    It takes the fields of ``ReadOptions`` as keywords, and reads only the branches that they
    need. ``layout`` describes events opened with ``BaseSchema``.

    Returns:
        A row per event, with no lepton where it is not selected. The lepton and the jets are
        coffea four-vectors, and the jets are all of the event's, in their order.

    Examples:
        >>> import monster_hep as mh
        >>> print(ak.count(select_objects(mh.sample_events(), min_jets=4).lepton.pt))
        1261
    """
    branches = Branches(events)
    return branches.objects(branches.plan(ReadOptions(**options)))


def truth_neutrino(events: ak.Array, lepton: ak.Array | None = None) -> ak.Array:
    """The sum of the neutrinos of the W that gave the lepton: one, or three through a tau.

    Args:
        events: Simulated NanoAOD or Delphes events, or events with a ``GenNu`` collection.
        lepton: The reconstructed lepton, or None, of each event. It chooses between two Ws.

    Returns:
        pt, eta, phi and mass per event. None where no W gave the lepton or, without ``lepton``,
        where not exactly one W gives an electron or a muon.

    Examples:
        >>> import monster_hep as mh
        >>> truth_neutrino(mh.sample_events()).fields
        ['pt', 'eta', 'phi', 'mass']
    """
    layout, tables, arrays = _truth_inputs(events, lepton, labels=False)
    return _compute(partial(_neutrino, tables, layout.units), arrays)


def truth_leptonic_b(events: ak.Array, jets: ak.Array, lepton: ak.Array | None = None) -> ak.Array:
    """Which of ``jets`` comes from the b quark of the top that gave ``truth_neutrino``.

    Args:
        events: As for ``truth_neutrino``.
        jets: Any selection of each event's jets, with pt, eta and phi.
        lepton: As for ``truth_neutrino``.

    Returns:
        The index into ``jets`` of the jet nearest to the quark. None where no jet is within 0.4
        of it, or the event has no such top.

    Examples:
        >>> import monster_hep as mh
        >>> events = mh.sample_events()
        >>> b_jets = events.Jet[ak.singletons(truth_leptonic_b(events, events.Jet))]
        >>> set(ak.flatten(b_jets.origin).tolist())
        {1}
    """
    layout, tables, arrays = _truth_inputs(events, lepton, labels=True)
    if tables.keys() == {"truth"}:
        raise InputError("events has neither a generator record nor Jet_origin to label jets with")
    # Padding becomes a jet without momentum, so that the index counts the jets as passed.
    arrays |= {f"jets.{name}": ak.fill_none(getattr(jets, name), 0, axis=1) for name in DIRECTION}
    return _compute(partial(_leptonic_b, tables, layout.units), arrays)


def _truth_inputs(
    events: ak.Array, lepton: ak.Array | None, *, labels: bool
) -> tuple[Layout, dict[str, Table], dict[str, ak.Array]]:
    branches = Branches(events)
    layout = load_layout("delphes" if branches.is_delphes else "nanoaod")
    tables = truth_tables(layout, "auto", branches.paths)
    tables = tables if labels else without_labels(tables)
    names = [name for table in tables.values() for name in table.needs()]
    direction = {f"lepton.{k}": getattr(lepton, k) for k in ("eta", "phi") if lepton is not None}
    return layout, tables, branches.arrays(names) | direction


def _lepton(columns: Columns) -> Fields | None:
    if len({len(column) for name, column in columns.items() if "jets." not in name}) > 1:
        raise InputError("lepton and events differ in length")
    return (
        {k: columns[f"lepton.{k}"].per_event() for k in ("eta", "phi")}
        if "lepton.eta" in columns
        else None
    )


def _compute(function: Callable[[Columns], ak.Array], arrays: Mapping[str, ak.Array]) -> ak.Array:
    return lazy.call(partial(_on_columns, function), arrays, {})


def _on_columns(function: Callable[[Columns], ak.Array], /, **arrays: ak.Array) -> ak.Array:
    return function({name: column_of(name, array) for name, array in arrays.items()})


def _under(prefix: str, columns: Mapping[str, Array]) -> Fields:
    return {k.removeprefix(prefix): x for k, x in columns.items() if k.startswith(prefix)}


def _select(plan: Plan, record: str, columns: Columns) -> ak.Array:
    from coffea.nanoevents.methods import candidate

    judge(audit(plan, columns, "events"))
    events = select(plan, columns)
    leptons = [_under(prefix, events.columns) for prefix in LEPTON_PREFIXES[: plan.leptons]]
    fields = {name: np.stack([each[name] for each in leptons], 1).ravel() for name in leptons[0]}
    fields["pdgId"] = pdg_ids(fields.pop("is_muon"), fields.get("charge", -1))
    lepton = records(fields, record)
    if plan.leptons > 1:
        lepton = lists(lepton, plan.leptons * np.arange(len(events) + 1))
    offsets = np.append(0, events.counts.cumsum())
    parts: dict[str, Any] = {
        "lepton": optional(lepton, events.status == 0),
        "jets": lists(records({name: events.jets[name] for name in VECTOR}, record), offsets),
        "met": records({name: events.columns[f"met_{name}"] for name in ("pt", "phi")}),
        "event": events.numbers,
        "weight": events.weight,
    }
    for name in ("btag", *map(extra, plan.extras), *plan.conditions):
        in_lists = name in events.jets and lists(ak.contents.NumpyArray(events.jets[name]), offsets)
        parts[name] = events.columns.get(name) if in_lists is False else in_lists
    if events.truth:
        parts["truth"] = _vector(_under("neutrino_", events.truth))
    if "b_index" in events.truth:
        parts["leptonic_b"] = _index(events.truth["b_index"])
    given = {name: part for name, part in parts.items() if part is not None}
    return ak.Array(records(given), behavior=candidate.behavior)


def _vector(fields: Fields) -> Node:
    return optional(records(fields), np.isfinite(fields["pt"]))


def _index(index: Array) -> Node:
    return optional(ak.contents.NumpyArray(index), index >= 0)


def _neutrino(tables: Mapping[str, Table], units: float, columns: Columns) -> ak.Array:
    truth = read_truth(tables, columns, units, _lepton(columns), labels=False)[0]
    return ak.Array(_vector(_under("neutrino_", truth)))


def _leptonic_b(tables: Mapping[str, Table], units: float, columns: Columns) -> ak.Array:
    quark = read_truth(tables, columns, units, _lepton(columns), labels=True)[1]
    if quark is None:
        raise InputError("the generator record is filtered, and has no b quarks to label jets with")
    like = columns["jets.pt"]
    if len(like) != len(quark["pt"]):
        raise InputError(f"jets has {len(like)} events, but events has {len(quark['pt'])}")
    jets = {name: columns[f"jets.{name}"].values for name in DIRECTION}
    return ak.Array(_index(nearest_jet(quark, jets, like)))
