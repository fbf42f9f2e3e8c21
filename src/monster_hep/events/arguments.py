"""From a call's awkward arguments to flat events."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from monster_hep.arrays import Array, Mask, Positions
from monster_hep.errors import InputError
from monster_hep.events import buffers
from monster_hep.events.buffers import Layout
from monster_hep.events.conditions import (
    COVARIANCE,
    check_top_mass,
    covariance_parts,
    covariance_rows,
)
from monster_hep.events.flat import Events, Status
from monster_hep.events.vectors import TRANSVERSE, Quantities, as_layout, momentum_reader, per_event
from monster_hep.model.signature import CONDITIONS, VECTOR, Signature, extra
from monster_hep.physics.kinematics import gev_per_unit

_PARTS = tuple(f"met_covariance {name}" for name in COVARIANCE)
_TOLD = frozenset((*CONDITIONS, *_PARTS))


def gathered(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that describe events, from the parameters of a function like ``reco``."""
    named = ("lepton", "jets", "met", "btag", "event", *CONDITIONS)
    return spelt_out({**parameters["extras"], **{name: parameters[name] for name in named}})


def spelt_out(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The same with a covariance in its three parts, so that each argument is one array."""
    given = dict(arguments)
    if (covariance := given.pop("met_covariance", None)) is not None:
        if given.get("met_resolution") is not None:
            raise InputError("give met_resolution or met_covariance, not both")
        given.update(zip(_PARTS, covariance_parts(covariance), strict=True))
    return given


def momenta_read(signature: Signature) -> dict[str, Quantities]:
    """What is read of each argument that holds momenta."""
    lepton = (*VECTOR, *["is_muon"] * signature.flavour, *["charge"] * signature.charge)
    return {"lepton": lepton, "jets": VECTOR, "met": TRANSVERSE}


def common_length(layouts: Mapping[str, Layout]) -> int:
    """Return the number of events, on which all the arguments must agree."""
    (first, reference), *others = layouts.items()
    length = len(reference)
    for name, layout in others:
        if len(layout) != length:
            raise InputError(
                f"{name} has {len(layout)} events but {first} has {length}: apply the same "
                "event selection to every argument, or use ak.mask, which keeps the length"
            )
        if layout.backend is not reference.backend:
            raise InputError(f"{name} and {first} are on different devices: use ak.to_backend")
    return length


class Arguments:
    """The arguments of one call, checked once and then read a run of events at a time."""

    def __init__(self, given: Mapping[str, Any], signature: Signature, units: str = "GeV") -> None:
        self.signature, self.units, self.scale = signature, units, gev_per_unit(units)
        given = {name: value for name, value in given.items() if value is not None}
        per_jet = ("jets", "btag", *signature.jet_extras) if signature.jets else ()
        _check_names(given, ("lepton", "met", *per_jet, *signature.event_extras), signature)
        self.constants = _take_constants(given, signature, self.scale)
        self._wanted = momenta_read(signature)
        self._layouts = {k: as_layout(x, k, self._wanted.get(k)) for k, x in given.items()}
        self.xp = buffers.array_module(self._layouts["lepton"])
        self._length = common_length(self._layouts)
        for name in per_jet:
            layout = self._layouts[name]
            if not buffers.is_list(layout) and not buffers.innermost(layout).is_unknown:
                raise InputError(
                    f"{name} must hold a list for each event, with one item per jet, "
                    f"not {layout.form.type}"
                )

    def __len__(self) -> int:
        return self._length

    @property
    def numbers(self) -> Array | None:
        """Every event's number, if the caller gave any."""
        return self._event(slice(0, len(self)), self.xp.zeros(len(self), bool))

    def read(self, rows: slice) -> Events:
        """Return some events. The jets of those without their leptons or MET are not read."""
        layouts, signature, wanted = self._layouts, self.signature, self._wanted["lepton"]
        leptons, has_leptons = per_event(
            layouts["lepton"], rows, wanted, "lepton", self.scale, signature.leptons
        )
        met, has_met = per_event(layouts["met"], rows, TRANSVERSE, "met", self.scale)
        names = [prefix + name for prefix in signature.lepton_prefixes for name in wanted]
        columns = dict(zip((*names, "met_pt", "met_phi"), leptons + met, strict=True))
        status = self.xp.zeros(buffers.count(rows), np.uint8)
        for present, cause in ((has_met, Status.NO_MET), (has_leptons, Status.NO_LEPTON)):
            if present is not None:
                status = self.xp.where(present, status, np.uint8(cause))
        for name in layouts.keys() & CONDITIONS:
            columns[name] = self._numbers(layouts[name], rows, name) * self.scale
        if parts := {k: self._numbers(layouts[k], rows, k) for k in layouts.keys() & _PARTS}:
            xx, xy, yy = (parts.get(name, self.constants.get(name)) for name in _PARTS)
            columns |= covariance_rows(xx, xy, yy, self.scale)
        for name in signature.event_extras:
            columns[extra(name)] = self._numbers(layouts[name], rows, name)
        used = buffers.both(has_met, has_leptons)
        jets, counts = self._jets(rows, used) if signature.jets else ({}, status)
        return Events(status, columns, jets, counts, self.constants, self._event(rows, used))

    def _numbers(self, layout: Layout, rows: Positions, name: str) -> Array:
        values, present = buffers.numbers(layout, rows, name)
        return values if present is None else np.where(present, values, np.nan)

    def _event(self, rows: slice, used: Mask | None) -> Array | None:
        if "event" not in self._layouts:
            return None
        values, present = buffers.numbers(self._layouts["event"], rows, "event")
        absent = present is not None and (used is None or (used & ~present).any())
        if absent or (values.dtype.kind not in "iu" and values.any()):
            raise InputError("event must hold an integer for every event, as events.event does")
        return values.astype(np.int64)

    def _lists(self, name: str, rows: slice) -> tuple[Layout, Array, Array, Mask | None]:
        layout = self._layouts[name]
        if buffers.is_list(layout):
            return buffers.list_bounds(layout, rows)
        nothing = self.xp.zeros(buffers.count(rows), np.int64)  # untyped: empty, or all None
        return buffers.innermost(layout), nothing, nothing, None

    def _jets(self, rows: slice, used: Mask | None) -> tuple[dict[str, Array], Array]:
        content, starts, counts, has_list = self._lists("jets", rows)
        if (used := buffers.both(used, has_list)) is not None:
            counts = counts * used
        at = buffers.items(starts, counts, self.xp)
        columns, present = buffers.gather(content, at, momentum_reader(VECTOR, "jets", self.scale))
        for name in ("btag", *self.signature.jet_extras):
            content, own_starts, own_counts, _ = self._lists(name, rows)
            if ((own_counts if used is None else own_counts * used) != counts).any():
                raise InputError(
                    f"{name} and jets differ in the number of jets in an event: "
                    f"compute {name} from the same jets, after any cuts"
                )
            own = at if (own_starts == starts).all() else buffers.items(own_starts, counts, self.xp)
            columns.append(self._numbers(content, own, name))
        jets = dict(zip(self.signature.jet_rows, columns, strict=True))
        if present is not None:
            jets["pt"] = np.where(present, jets["pt"], 0)
        return jets, counts


def _take_constants(given: dict[str, Any], signature: Signature, scale: float) -> dict[str, float]:
    """Remove the conditions that are one number for all events, and those that are not read."""
    constants: dict[str, Any] = {}
    check_top_mass(given.get("top_mass"), signature)
    for name in given.keys() & _TOLD:
        if ("met_resolution" if name in _PARTS else name) not in signature.conditions:
            del given[name]
        elif isinstance(given[name], Real) or getattr(given[name], "shape", None) == ():
            constants[name] = np.float64(given.pop(name)) * (1 if name in _PARTS else scale)
        elif name == "top_mass":
            raise InputError("top_mass is one number for all the events")
    if constants.keys() >= set(_PARTS):
        xx, xy, yy = map(constants.pop, _PARTS)
        constants |= covariance_rows(xx, xy, yy, scale)
    return {name: float(value) for name, value in constants.items()}


def _check_names(given: Mapping[str, Any], needed: tuple[str, ...], signature: Signature) -> None:
    for name in needed:
        if name not in given:
            hint = ", as in btag=jets.btagDeepFlavB > 0.3" if name == "btag" else ""
            raise InputError(f"this model needs the argument {name}{hint}")
    for name in given.keys() - _TOLD - {*needed, "event"}:
        known = ", ".join(signature.extras) or "none"
        raise InputError(f"unknown argument {name}; this model's extra inputs are: {known}")
