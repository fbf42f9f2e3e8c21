"""Reading momenta from records, however their fields are named."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Literal

import awkward as ak
import numpy as np

from monster_hep.columnar import buffers
from monster_hep.columnar.buffers import Columns, Layout, Rows
from monster_hep.errors import InputError
from monster_hep.kinematics import Array

Kind = Literal["met", "particle", "flavoured", "jet"]
"""What is read: (pt, phi); (pt, eta, phi, mass); the same and is_muon; a mass is required."""

_SPELLINGS = {
    "pt": ("pt", "rho"),
    # In Delphes, MissingET.pt is the magnitude in three dimensions, so MET goes first.
    "met": ("met", "pt", "rho", "r"),
    "px": ("px", "x"),
    "py": ("py", "y"),
    "pz": ("pz", "z"),
    "mass": ("mass", "m", "tau"),
    "energy": ("energy", "e", "t"),
    "pdgid": ("pdgid",),
    "eta": ("eta",),
    "theta": ("theta",),
    "phi": ("phi",),
}
_EXACT_CASE = {"t", "tau"}  # Delphes's T is a time and its Tau a jet shape
_LIGHTEST_MUON = 0.08


@lru_cache(maxsize=256)
def choose_fields(fields: tuple[str, ...], kind: Kind, name: str) -> dict[str, str]:
    """Return the field that holds each quantity needed."""
    folded = {field.lower(): field for field in fields if field.lower() not in _EXACT_CASE}
    folded |= {field: field for field in fields}
    found = {
        quantity: next(folded[s] for s in spellings if s in folded)
        for quantity, spellings in _SPELLINGS.items()
        if any(s in folded for s in spellings)
    }

    def first(*options: Sequence[str], needed: str = "") -> dict[str, str]:
        for quantities in options:
            if all(quantity in found for quantity in quantities):
                return {"pt" if q == "met" else q: found[q] for q in quantities}
        if needed:
            listed = ", ".join(fields[:12]) + (", ..." if len(fields) > 12 else "")
            raise InputError(f"{name} needs the fields {needed}, but has {listed or 'none'}")
        return {}

    magnitude = "met" if kind == "met" else "pt"
    chosen = first((magnitude, "phi"), ("px", "py"), needed="pt and phi, or px and py")
    if kind != "met":
        chosen |= first(["eta"], ["pz"], ["theta"], needed="eta or pz")
        chosen |= first(["mass"], ["energy"], needed="mass or energy" if kind == "jet" else "")
    if kind == "flavoured":
        chosen |= first(["pdgid"])
    return chosen


def _polar(value: dict[str, Array], kind: Kind) -> list[Array]:
    def wide(quantity: str) -> Array:
        return value[quantity].astype(np.float64)

    if "pt" in value:
        pt, phi = value["pt"], value["phi"]
    else:
        pt, phi = np.hypot(wide("px"), wide("py")), np.arctan2(wide("py"), wide("px"))
    if kind == "met":
        return [pt, phi]
    if "eta" in value:
        eta = value["eta"]
    elif "pz" in value:
        eta = np.arcsinh(wide("pz") / pt)
    else:
        eta = -np.log(np.tan(wide("theta") / 2))
    if "energy" not in value:
        return [pt, eta, phi, value["mass"] if "mass" in value else np.zeros_like(pt)]
    energy, momentum = wide("energy"), pt * np.cosh(eta.astype(np.float64))
    mass = np.sqrt(np.maximum(energy**2 - momentum**2, 0))
    # Rounding leaves the energy a little short of the momentum; much less is damage.
    return [pt, eta, phi, np.where(energy >= 0.9 * momentum, mass, np.nan)]


def _is_muon(record: Layout, value: dict[str, Array], mass: Array, scale: float) -> Array:
    if "pdgid" in value:
        return abs(value["pdgid"]) == 13
    record_name = str(record.parameter("__record__")).lower()
    if "muon" in record_name or "electron" in record_name:
        return np.full_like(mass, "muon" in record_name, dtype=bool)
    return mass * scale > _LIGHTEST_MUON


def momentum_reader(kind: Kind, name: str, scale: float = 1) -> Callable[[Layout, Rows], Columns]:
    """Return a reader of records for ``buffers.gather``; ``scale`` turns momenta into GeV."""

    def read(record: Layout, rows: Rows) -> Columns:
        if record.is_unknown:
            width = {"met": 2, "flavoured": 5}.get(kind, 4)
            return [buffers.array_module(record).zeros(0, np.float32)] * width, None
        if not record.is_record:
            raise InputError(
                f"{name} must hold records with momentum fields, such as "
                f"ak.zip({{'pt': ..., 'phi': ...}}), not {record.form.type}"
            )
        value, present = {}, None
        for quantity, field in choose_fields(tuple(record.fields), kind, name).items():
            content = record.contents[record.field_to_index(field)]
            value[quantity], filled = buffers.numbers(content, rows, f"{name}.{field}")
            present = buffers.both(present, filled)
        columns = _polar(value, kind)
        if kind == "flavoured":
            columns.append(_is_muon(record, value, columns[3], scale))
        if scale != 1:
            for momentum in (0,) if kind == "met" else (0, 3):
                columns[momentum] = columns[momentum] * np.float64(scale)
        return columns, present

    return read


def as_layout(array: Any, name: str, kind: Kind | None = None) -> Layout:
    """Return an argument's layout. For momenta, a record of lists becomes lists of records."""
    if not isinstance(array, ak.Array):
        try:
            array = ak.Array(array)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{name} must be an array with one row per event, not {type(array).__name__}"
            ) from error
    layout = array.layout
    record = buffers.innermost(layout)
    if kind is not None and record.is_record:
        fields = list(choose_fields(tuple(record.fields), kind, name).values())
        if buffers.is_list(record.contents[record.field_to_index(fields[0])]):
            return ak.zip({field: array[field] for field in fields}).layout
    return layout


def one_per_event(layout: Layout, rows: Rows, kind: Kind, name: str, scale: float = 1) -> Columns:
    """Read one record, or None, or a list of at most one, for each row."""
    read = momentum_reader(kind, name, scale)
    if not buffers.is_list(layout):
        return buffers.gather(layout, rows, read)
    content, starts, counts, _ = buffers.list_bounds(layout, rows)
    xp = buffers.array_module(layout)
    columns, present = buffers.gather(content, buffers.items(starts, counts, xp), read)
    parent = xp.repeat(xp.arange(len(counts)), counts)
    if present is not None:
        parent, columns = parent[present], [column[present] for column in columns]
    if (parent[1:] == parent[:-1]).any():
        raise InputError(
            f"{name} holds more than one object in an event: choose one, for example "
            f"ak.firsts({name}), or mask the event with ak.mask"
        )
    filled = xp.zeros(len(counts), bool)
    filled[parent] = True
    return [buffers.spread(column, filled, xp) for column in columns], filled


def four_vectors(array: Any, name: str) -> tuple[Array, Array, Array, Array]:
    """Return pt, eta, phi and mass of one object per event, in float64 and NaN where None."""
    layout = as_layout(array, name, "particle")
    with np.errstate(all="ignore"):
        columns, present = one_per_event(layout, slice(0, len(layout)), "particle", name)
    stacked = np.stack(columns).astype(np.float64)
    if present is not None:
        stacked[:, ~present] = np.nan
    pt, eta, phi, mass = stacked
    return pt, eta, phi, mass
