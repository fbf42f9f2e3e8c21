"""The classic estimate: MET is the neutrino's pT, and the W mass fixes its pz."""

from functools import partial
from typing import Any, Literal, get_args

import awkward as ak
import numpy as np

from monster_hep.batch import FlatResult, gev_per_unit
from monster_hep.cleaning import judge_lepton_and_met, refuse_wrong_units
from monster_hep.columnar import buffers, lazy
from monster_hep.columnar.adapter import common_length, read_lepton_and_met
from monster_hep.columnar.results import to_awkward
from monster_hep.columnar.vectors import as_layout
from monster_hep.errors import InputError
from monster_hep.kinematics import W_MASS, Array, delta_phi

Root = Literal["smaller", "nearest"]
ComplexRoots = Literal["real", "scale", "shift"]

_CHUNK = 16384
_LEAST_MET = 1e-6  # keeps eta finite, and pt * sinh(eta) right, when MET is zero


def _nearest_on_shell(k: Array, met: Array, angle: Array) -> Array:
    """Return the angle from the lepton of the point nearest to MET that has mT = mW.

    Those points form the parabola x = (y^2 - k^2) / (2 k). The nearest solves a convex cubic in
    |y|, which Newton's method descends from MET's own |y|.
    """
    met_x, met_y = met * np.cos(angle), met * np.sin(angle)
    linear, y = k * (k - 2 * met_x), abs(met_y)
    for _ in range(40):
        y = (2 * y**3 + 2 * k * k * abs(met_y)) / (3 * y * y + linear)
    return np.arctan2(np.copysign(y, met_y), (y * y - k * k) / (2 * k))


def _one_minus_cos(angle: Array) -> Array:
    half = np.tan(0.5 * angle)  # NumPy vectorises tan in float64, but not cos
    half *= half
    return 2 * half / (1 + half)


def _solve(
    lepton: Array, met: Array, w_mass: float, root: Root, complex_roots: ComplexRoots
) -> dict[str, Array]:
    lepton_pt, lepton_eta, lepton_phi, lepton_mass = lepton
    pt, phi = np.maximum(met[0], _LEAST_MET), met[1]
    mass2 = lepton_mass * lepton_mass
    transverse2 = lepton_pt * lepton_pt + mass2
    half_gap = 0.5 * (w_mass**2 - mass2)
    mu = half_gap + lepton_pt * pt * (1 - _one_minus_cos(phi - lepton_phi))
    discriminant = mu * mu - transverse2 * pt * pt
    is_complex = discriminant < 0
    if complex_roots != "real":
        angle = phi - lepton_phi
        if complex_roots == "shift":
            angle = _nearest_on_shell(half_gap / lepton_pt, pt, angle)
            phi = np.where(is_complex, delta_phi(lepton_phi, -angle), phi)
        transverse = np.sqrt(transverse2)
        pt = np.where(is_complex, half_gap / (transverse - lepton_pt * np.cos(angle)), pt)
        mu = np.where(is_complex, transverse * pt, mu)
    lepton_pz = lepton_pt * np.sinh(lepton_eta)
    centre = mu * lepton_pz / transverse2
    spread = np.sqrt(np.maximum(discriminant, 0) * (transverse2 + lepton_pz**2)) / transverse2
    spread = np.copysign(spread, centre if root == "smaller" else centre - lepton_pz)
    eta = np.arcsinh((centre - spread) / pt)
    return {"pt": pt, "eta": eta, "phi": phi, "pz_other": centre + spread, "is_complex": is_complex}


def solve_w_mass_flat(
    lepton: Any,
    met: Any,
    *,
    w_mass: float = W_MASS,
    root: Root = "smaller",
    complex_roots: ComplexRoots = "real",
    units: str = "GeV",
) -> FlatResult:
    """As ``solve_w_mass``, but return NumPy columns and each event's status."""
    for name, value, choices in (
        ("root", root, Root),
        ("complex_roots", complex_roots, ComplexRoots),
    ):
        if value not in get_args(choices):
            raise InputError(f"{name} must be one of {get_args(choices)}, not {value!r}")
    if not 0 < w_mass < 14000:
        raise InputError(f"w_mass must be a mass in GeV, whatever the units, not {w_mass}")
    scale = gev_per_unit(units)
    layouts = as_layout(lepton, "lepton", "particle"), as_layout(met, "met", "met")
    length = common_length(dict(zip(("lepton", "met"), layouts, strict=True)))
    xp = buffers.array_module(layouts[0])
    columns = {name: xp.zeros(length) for name in ("pt", "eta", "phi", "mass", "pz_other")}
    columns["is_complex"] = xp.zeros(length, bool)
    statuses = xp.zeros(length, np.uint8)
    for start in range(0, max(length, 1), _CHUNK):
        rows = slice(start, min(start + _CHUNK, length))
        with np.errstate(all="ignore"):
            *read, status, usable = read_lepton_and_met(*layouts, rows, "particle", scale)
            leptons, mets = (xp.stack(part, dtype=np.float64) for part in read)
            verdict = judge_lepton_and_met(leptons, mets)
            solved = _solve(leptons, mets, w_mass, root, complex_roots)
        status[usable] = verdict
        statuses[rows] = status
        any_bad = verdict.any()
        for name, values in solved.items():
            if any_bad:
                values[verdict != 0] = 0
            columns[name][rows][usable] = values
        if any_bad:
            refuse_wrong_units(leptons[0], mets[0], xp.arange(len(verdict)), units, "MET")
    if scale != 1:
        columns["pt"] /= scale
        columns["pz_other"] /= scale
    return FlatResult(columns, statuses)


def _solve_awkward(lepton: Any, met: Any, **options: Any) -> ak.Array:
    return to_awkward(solve_w_mass_flat(lepton, met, **options), lepton)


def solve_w_mass(
    lepton: Any,
    met: Any,
    *,
    w_mass: float = W_MASS,
    root: Root = "smaller",
    complex_roots: ComplexRoots = "real",
    units: str = "GeV",
) -> ak.Array:
    """Solve m(lepton + neutrino) = ``w_mass`` for the neutrino's pz, in float64.

    Args:
        lepton: One lepton, or None, per event.
        met: The missing transverse momentum.
        w_mass: In GeV, whatever ``units`` is.
        root: Of two real roots, the "smaller" in |pz| or the one "nearest" the lepton's pz.
        complex_roots: With no real root, take the "real" part, "scale" MET down until mT is the
            W mass, or "shift" MET by the least amount that does so.
        units: "GeV" or "MeV", of the inputs and of the result.

    Returns:
        Per event, None or a four-vector that adds to ``lepton``, with two more fields:
        ``pz_other``, the root not chosen, and ``is_complex``.
    """
    solve = partial(
        _solve_awkward, w_mass=w_mass, root=root, complex_roots=complex_roots, units=units
    )
    return lazy.call(solve, {"lepton": lepton, "met": met}, {"lepton": "particle", "met": "met"})
