"""The files' selection, applied to coffea's NanoEvents."""

import os
from collections.abc import Callable, Mapping
from functools import partial, reduce
from operator import getitem
from typing import Any

import awkward as ak
import numpy as np

from monster_hep.analysis.audit import audit, judge
from monster_hep.analysis.selection import pdg_ids, select
from monster_hep.analysis.tables import Columns, Fields
from monster_hep.arrays import Array
from monster_hep.errors import InputError
from monster_hep.events import lazy
from monster_hep.events.buffers import Layout as Node
from monster_hep.events.buffers import column_of
from monster_hep.events.flat import masses_of
from monster_hep.events.objects import Objects
from monster_hep.events.results import CANDIDATE, indices, lists, optional, records, result_records
from monster_hep.io.layout import is_auto, load_layout
from monster_hep.io.options import ReadOptions
from monster_hep.io.plan import Plan, find_layout, make_plan
from monster_hep.model.file import load
from monster_hep.model.signature import LEPTON_PREFIXES, VECTOR, Signature, extra
from monster_hep.options import accepts

_DELPHES_FIELD = "Jet.PT"


class Branches:
    """NanoEvents as the file that they came from, undoing the schema's grouping."""

    def __init__(self, events: ak.Array) -> None:
        columns, self._events = events.layout.form.columns(), events
        self.is_delphes = _DELPHES_FIELD in columns
        # NanoAOD's objects add only to candidates, and Delphes's to none.
        self.record = "PtEtaPhiMLorentzVector" if self.is_delphes else CANDIDATE
        top = set(events.fields)
        paths = [(name,) if name in top else tuple(name.split(".")) for name in columns]
        self.paths = {("." if self.is_delphes else "_").join(path): path for path in paths}

    def plan(self, options: ReadOptions, signature: Signature | None = None) -> Plan:
        """Settle what to read."""
        if is_auto(options.layout):
            raise InputError("layout='auto' is for files: save the layout that inspect drafts")
        layout = (
            load_layout(options.layout) if options.layout else find_layout(self.paths, signature)
        )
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
        found = compute(partial(_select, plan, self.record), self.arrays(plan.branches))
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
def select_objects(
    events: ak.Array, *, model: str | os.PathLike[str] | None = None, options: dict[str, Any]
) -> Objects:
    """Select each event's lepton, jets and MET as ``monster-hep apply`` does.

    It takes the fields of ``ReadOptions`` as keywords, and reads only the branches that they
    need. ``layout`` describes events opened with ``BaseSchema``.

    Args:
        events: NanoAOD or Delphes events.
        model: Select, and lay the truth out, for this model: "dilepton" takes two leptons.

    Returns:
        A row per event, with no lepton where it is not selected. The lepton and the jets are
        coffea four-vectors, and the jets are all of the event's, in their order.

    Examples:
        >>> import monster_hep as mh
        >>> print(ak.count(select_objects(mh.sample_events(), min_jets=4).lepton.pt))
        1261
    """
    branches = Branches(events)
    signature = None if model is None else load(model).info.signature
    return branches.objects(branches.plan(ReadOptions(**options), signature))


def compute(function: Callable[[Columns], ak.Array], arrays: Mapping[str, ak.Array]) -> ak.Array:
    """Call a function on the arrays' columns, as lazily as they came."""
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
        parts["truth"] = true_records(events.truth, plan.signature, record)
    if "b_index" in events.truth:
        parts["leptonic_b"] = indices(events.truth["b_index"])
    given = {name: part for name, part in parts.items() if part is not None}
    return ak.Array(records(given), behavior=candidate.behavior)


def true_records(
    truth: Mapping[str, Array], signature: Signature | None, name: str | None = None
) -> Node:
    """Truth laid out like a signature's result, or else the neutrino. None where it is unknown."""
    if signature is None or len(signature.vectors) == 1:
        neutrino = _under("neutrino_", truth)
        return optional(records(neutrino), np.isfinite(neutrino["pt"]))
    if signature.lacking(truth):
        return true_records(truth, signature.only_neutrinos(), name)
    fields = {
        prefix + k: truth[prefix + k] for prefix in signature.vectors.values() for k in VECTOR
    }
    known = np.asarray(np.isfinite(list(fields.values())).all(0))
    fields |= masses_of(signature, fields)
    fields |= {index: truth[index] for index in signature.named("jet") if index in truth}
    return optional(result_records(fields, signature, name), known)
