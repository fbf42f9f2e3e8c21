"""From a call's awkward arguments to flat batches."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from monster_hep.batch import (
    EVENT_ROWS,
    JET_ROWS,
    MET_RESOLUTION_RANGE,
    Batch,
    Status,
    gev_per_unit,
)
from monster_hep.columnar import buffers
from monster_hep.columnar.buffers import Layout, Rows
from monster_hep.columnar.vectors import Kind, as_layout, momentum_reader, one_per_event
from monster_hep.errors import InputError
from monster_hep.kinematics import Array


@dataclass(frozen=True)
class Needs:
    """What a model reads besides momenta and tags."""

    flavour: bool = False
    jet_extras: tuple[str, ...] = ()
    event_extras: tuple[str, ...] = ()
    resolution: bool = True

    @property
    def kinds(self) -> dict[str, Kind]:
        """How each argument that holds momenta is read."""
        return {"lepton": "flavoured" if self.flavour else "particle", "jets": "jet", "met": "met"}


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


def read_lepton_and_met(
    lepton: Layout, met: Layout, rows: slice, kind: Kind, scale: float
) -> tuple[list[Array], list[Array], Array, Rows]:
    """Read the events that have both.

    Returns:
        Their lepton and MET columns, a status for each of ``rows``, and the place of those
        events within ``rows``.
    """
    lepton_columns, has_lepton = one_per_event(lepton, rows, kind, "lepton", scale)
    met_columns, has_met = one_per_event(met, rows, "met", "met", scale)
    xp = buffers.array_module(lepton)
    status = xp.zeros(buffers.count(rows), np.uint8)
    if has_met is None and has_lepton is None:
        return lepton_columns, met_columns, status, slice(0, len(status))
    for present, cause in ((has_met, Status.NO_MET), (has_lepton, Status.NO_LEPTON)):
        if present is not None:
            status = xp.where(present, status, np.uint8(cause))
    usable = xp.nonzero(status == 0)[0]
    return [c[usable] for c in lepton_columns], [c[usable] for c in met_columns], status, usable


class Adapter:
    """The arguments of one call, checked once and then read a run of events at a time."""

    def __init__(self, arguments: Mapping[str, Any], needs: Needs, units: str = "GeV") -> None:
        self.needs, self.units = needs, units
        self.scale = gev_per_unit(units)
        given = {name: value for name, value in arguments.items() if value is not None}
        _check_names(given, needs)
        self.resolution = 0.0
        if not needs.resolution:
            given.pop("met_resolution", None)
        resolution = given.get("met_resolution")
        if isinstance(resolution, Real) or getattr(resolution, "shape", None) == ():
            self.resolution = _checked_resolution(float(given.pop("met_resolution")) * self.scale)
        kinds = needs.kinds
        self.layouts = {name: as_layout(x, name, kinds.get(name)) for name, x in given.items()}
        self.xp = buffers.array_module(self.layouts["lepton"])
        self.length = common_length(self.layouts)
        for name in ("jets", "btag", *needs.jet_extras):
            layout = self.layouts[name]
            if not buffers.is_list(layout) and not buffers.innermost(layout).is_unknown:
                raise InputError(
                    f"{name} must hold a list for each event, with one item per jet, "
                    f"not {layout.form.type}"
                )

    def load(self) -> None:
        """Have virtual arrays read their branches now, so that threads do not each do so."""
        self.read(slice(0, min(self.length, 1)))

    def read(self, rows: slice) -> tuple[Batch, Array, Rows]:
        """Return the batch of usable events, a status for all ``rows``, and their places."""
        layouts, needs = self.layouts, self.needs
        lepton, met, status, usable = read_lepton_and_met(
            layouts["lepton"], layouts["met"], rows, needs.kinds["lepton"], self.scale
        )
        source = rows if isinstance(usable, slice) else usable + rows.start
        shape = (len(EVENT_ROWS) + len(needs.event_extras), buffers.count(source))
        event = self.xp.zeros(shape, np.float32)
        for row, column in (*enumerate(lepton), *enumerate(met, EVENT_ROWS.index("met_pt"))):
            event[row] = column
        event[EVENT_ROWS.index("met_resolution")] = self._resolutions(source)
        for row, name in enumerate(needs.event_extras, len(EVENT_ROWS)):
            event[row] = self._numbers(layouts[name], source, name)
        jets, counts = self._jets(source)
        return Batch(event, jets, counts, self.event_numbers(source)), status, usable

    def _numbers(self, layout: Layout, rows: Rows, name: str) -> Array:
        values, present = buffers.numbers(layout, rows, name)
        return values if present is None else self.xp.where(present, values, np.nan)

    def _resolutions(self, rows: Rows) -> Array:
        if "met_resolution" not in self.layouts:
            return self.resolution
        values = self._numbers(self.layouts["met_resolution"], rows, "met_resolution")
        # A zero from the caller is out of range; inside a batch it would mean "not given".
        return self.xp.where(values == 0, np.nan, values * self.scale)

    def event_numbers(self, rows: Rows) -> Array | None:
        """Return the numbers of some events, if the caller gave any."""
        if "event" not in self.layouts:
            return None
        values, present = buffers.numbers(self.layouts["event"], rows, "event")
        if len(values) and (present is not None or values.dtype.kind not in "iu"):
            raise InputError("event must hold an integer for every event, as events.event does")
        return values.astype(np.int64)

    def _lists(self, name: str, rows: Rows) -> tuple[Layout, Array, Array, Array | None]:
        layout = self.layouts[name]
        if buffers.is_list(layout):
            return buffers.list_bounds(layout, rows)
        nothing = self.xp.zeros(buffers.count(rows), np.int64)  # untyped: empty, or all None
        return buffers.innermost(layout), nothing, nothing, None

    def _jets(self, rows: Rows) -> tuple[Array, Array]:
        xp = self.xp
        content, starts, counts, has_list = self._lists("jets", rows)
        at = buffers.items(starts, counts, xp)
        columns, present = buffers.gather(content, at, momentum_reader("jet", "jets", self.scale))
        for name in ("btag", *self.needs.jet_extras):
            content, own_starts, own_counts, _ = self._lists(name, rows)
            if ((own_counts if has_list is None else own_counts * has_list) != counts).any():
                raise InputError(
                    f"{name} and jets differ in the number of jets in an event: "
                    f"compute {name} from the same jets, after any cuts"
                )
            own = at if (own_starts == starts).all() else buffers.items(own_starts, counts, xp)
            columns.append(self._numbers(content, own, name))
        jets = xp.empty((len(JET_ROWS) + len(self.needs.jet_extras), len(columns[0]) + 1), "f4")
        for row, column in zip(jets, columns, strict=True):
            row[:-1] = column
        jets[:, -1] = 0
        if present is not None:
            jets[0, :-1][~present] = 0
        return jets, counts


def _check_names(given: Mapping[str, Any], needs: Needs) -> None:
    extras = (*needs.jet_extras, *needs.event_extras)
    for name in ("lepton", "jets", "met", "btag", *extras):
        if name not in given:
            hint = ", as in btag=jets.btagDeepFlavB > 0.3" if name == "btag" else ""
            raise InputError(f"this model needs the argument {name}{hint}")
    for name in given.keys() - {"lepton", "jets", "met", "btag", "met_resolution", "event"}:
        if name not in extras:
            known = ", ".join(extras) or "none"
            raise InputError(f"unknown argument {name}; this model's extra inputs are: {known}")


def _checked_resolution(resolution: float) -> float:
    low, high = MET_RESOLUTION_RANGE
    if not low <= resolution <= high:
        raise InputError(
            f"met_resolution is {resolution:g} GeV, outside the {low:g} to {high:g} GeV per "
            "component that models are trained for: give a value in that range, or leave it out"
        )
    return resolution
