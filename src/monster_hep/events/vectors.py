"""Reading momenta from records, however their fields are named."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import awkward as ak
import numpy as np

from monster_hep.arrays import Array, Mask, Positions, spread
from monster_hep.errors import InputError
from monster_hep.events import buffers
from monster_hep.events.buffers import Gathered, Layout
from monster_hep.events.plausibility import FEWEST_WITNESSES
from monster_hep.model.signature import VECTOR
from monster_hep.physics.kinematics import Momentum

Quantities = tuple[str, ...]
"""What is read of each record: ``TRANSVERSE``, or ``VECTOR`` and perhaps is_muon and charge."""
TRANSVERSE = ("pt", "phi")
LIGHTEST_MUON = 0.08

_SPELLINGS = {
    "pt": ("pt", "rho"),
    # In Delphes, MissingET.pt is the magnitude in three dimensions, so MET goes first.
    "met": ("met", "pt", "rho", "r"),
    "px": ("px", "x"),
    "py": ("py", "y"),
    "pz": ("pz", "z"),
    "mass": ("mass", "m", "tau"),
    "energy": ("energy", "e", "t"),
    **{name: (name,) for name in ("pdgid", "charge", "eta", "theta", "phi")},
}
_ROUNDING = 4e-3  # what storing each field with ten bits of mantissa can leave
_EXACT_CASE = {"t", "tau"}  # Delphes's T is a time and its Tau a jet shape


@lru_cache(maxsize=256)
def choose_fields(fields: tuple[str, ...], wanted: Quantities, name: str) -> dict[str, str]:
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

    magnitude = "met" if wanted == TRANSVERSE else "pt"
    chosen = first((magnitude, "phi"), ("px", "py"), needed="pt and phi, or px and py")
    if wanted != TRANSVERSE:
        chosen |= first(["eta"], ["pz"], ["theta"], needed="eta or pz")
        chosen |= first(["mass"], ["energy"], needed="mass or energy" if name == "jets" else "")
    if "pt" in chosen:  # a second form is read only to check the first
        twins = ("px", "py", "pz") if "eta" in chosen else ("px", "py")
        chosen |= {q: folded[q] for q in twins if q in folded and {"px", "py"} <= folded.keys()}
    if "is_muon" in wanted:
        chosen |= first(["pdgid"])
    if "charge" in wanted:
        chosen |= first(["charge"], ["pdgid"], needed="charge or pdgId")
    return chosen


def polar(stored: Mapping[str, Array], scale: float = 1) -> dict[str, Array]:
    """Return pt, phi and, if they are known, eta and the mass. ``scale`` turns them into GeV."""

    def wide(quantity: str) -> Array:
        return stored[quantity].astype(np.float64)

    def in_gev(size: Array) -> Array:
        return size if scale == 1 else size * np.float64(scale)

    if "cos_phi" in stored:
        pt, phi = stored["pt"], np.arctan2(stored["sin_phi"], stored["cos_phi"])
    elif "pt" in stored:
        pt, phi = stored["pt"], stored["phi"]
    else:
        pt, phi = np.hypot(wide("px"), wide("py")), np.arctan2(wide("py"), wide("px"))
    if "eta" in stored:
        eta = stored["eta"]
    elif "pz" in stored:
        eta = np.arcsinh(wide("pz") / pt)
    elif "theta" in stored:
        eta = -np.log(np.tan(wide("theta") / 2))
    else:
        return {"pt": in_gev(pt), "phi": phi}
    if "energy" in stored:
        energy, momentum = wide("energy"), pt * np.cosh(eta.astype(np.float64))
        mass = np.sqrt(np.maximum(energy**2 - momentum**2, 0))
        # Rounding leaves the energy a little short of the momentum; much less is damage.
        mass = np.where(energy >= 0.9 * momentum, mass, np.nan)
    else:
        mass = stored["mass"] if "mass" in stored else np.zeros_like(pt)
    return {"pt": in_gev(pt), "eta": eta, "phi": phi, "mass": in_gev(mass)}


def _where_forms_agree(stored: dict[str, Array], name: str) -> Array:
    """Return pt, or NaN where the Cartesian fields tell of another momentum than the polar ones."""
    pt, phi = stored["pt"], stored["phi"]
    apart = abs(pt * np.cos(phi) - stored["px"]) + abs(pt * np.sin(phi) - stored["py"])
    if "eta" in stored and "pz" in stored:
        apart += abs(pt * np.sinh(stored["eta"]) - stored["pz"]) / np.cosh(stored["eta"])
    disagree = (apart > _ROUNDING * pt) & (pt > 0)
    if disagree.sum() >= max(FEWEST_WITNESSES, 0.05 * len(pt)):
        raise InputError(
            f"{name} has both pt and phi and px and py, and they disagree: one pair was changed "
            "without the other. Pass only the fields that are right"
        )
    return np.where(disagree, np.nan, pt)


def _is_muon(record: Layout, stored: dict[str, Array], mass: Array) -> Array:
    if "pdgid" in stored:
        is_muon: Mask = abs(stored["pdgid"]) == 13
        return is_muon
    record_name = str(record.parameter("__record__")).lower()
    if "muon" in record_name or "electron" in record_name:
        return np.full_like(mass, "muon" in record_name, dtype=bool)
    return mass > LIGHTEST_MUON


def momentum_reader(
    wanted: Quantities, name: str, scale: float
) -> Callable[[Layout, Positions], Gathered]:
    """Return a reader of records for ``buffers.gather``."""

    def read(record: Layout, rows: Positions) -> Gathered:
        if record.is_unknown:
            return [buffers.array_module(record).zeros(0, np.float32)] * len(wanted), None
        if not record.is_record:
            raise InputError(
                f"{name} must hold records with momentum fields, such as "
                f"ak.zip({{'pt': ..., 'phi': ...}}), not {record.form.type}"
            )
        stored, present = {}, None
        for quantity, field in choose_fields(tuple(record.fields), wanted, name).items():
            content = record.contents[record.field_to_index(field)]
            stored[quantity], filled = buffers.numbers(content, rows, f"{name}.{field}")
            present = buffers.both(present, filled)
        if "pt" in stored and "px" in stored:
            stored["pt"] = _where_forms_agree(stored, name)
        found = polar(stored, scale)
        if "is_muon" in wanted:
            found["is_muon"] = _is_muon(record, stored, found["mass"])
        if "charge" in wanted:
            found["charge"] = np.sign(stored["charge"] if "charge" in stored else -stored["pdgid"])
        return [found[quantity] for quantity in wanted], present

    return read


def as_layout(array: Any, name: str, wanted: Quantities | None = None) -> Layout:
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
    if wanted is not None and record.is_record:
        fields = list(choose_fields(tuple(record.fields), wanted, name).values())
        if buffers.is_list(record.contents[record.field_to_index(fields[0])]):
            return ak.zip({field: array[field] for field in fields}).layout
    return layout


def per_event(
    layout: Layout, rows: slice, wanted: Quantities, name: str, scale: float = 1, count: int = 1
) -> Gathered:
    """Read ``count`` records for each row, the first one's quantities first. Fewer are None."""
    read = momentum_reader(wanted, name, scale)
    if not buffers.is_list(layout) and count == 1:
        return buffers.gather(layout, rows, read)
    if not buffers.is_list(layout):
        raise InputError(f"{name} must hold a list of {count} for each event")
    content, starts, counts, _ = buffers.list_bounds(layout, rows)
    xp = buffers.array_module(layout)
    columns, present = buffers.gather(content, buffers.items(starts, counts, xp), read)
    parent = xp.repeat(xp.arange(len(counts)), counts)
    if present is not None:
        parent, columns = parent[present], [column[present] for column in columns]
        counts = xp.bincount(parent, minlength=len(counts))
    if (counts > count).any():
        raise InputError(
            f"{name} holds more than {'one object' if count == 1 else count} in an event: choose, "
            f"as with ak.firsts({name}) or {name}[:, :{count}], or mask the event with ak.mask"
        )
    filled: Mask = counts == count
    columns = [column[filled[parent]] for column in columns]
    return [spread(column[i::count], filled) for i in range(count) for column in columns], filled


@np.errstate(all="ignore")
def four_vectors(array: Any, name: str) -> Momentum:
    """Return one object per event, in float64 and NaN where None."""
    layout = as_layout(array, name, VECTOR)
    columns, present = per_event(layout, slice(0, len(layout)), VECTOR, name)
    stacked = np.stack(columns).astype(np.float64)
    if present is not None:
        stacked[:, ~present] = np.nan
    return Momentum(*stacked)
