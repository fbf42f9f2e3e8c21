"""The classic estimate: MET is the neutrino's pT, and the W mass fixes its pz."""

from typing import Literal

import numpy as np

from monster_hep.arrays import Array
from monster_hep.physics.kinematics import Momentum, delta_phi

Root = Literal["smaller", "nearest"]
ComplexRoots = Literal["real", "scale", "shift"]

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
    nearest: Array = np.arctan2(np.copysign(y, met_y), (y * y - k * k) / (2 * k))
    return nearest


def _cos(angle: Array) -> Array:
    half: Array = np.tan(0.5 * angle)  # NumPy vectorises tan in float64, but not cos
    half *= half
    cos: Array = (1 - half) / (1 + half)
    return cos


def solve(
    lepton: Momentum, met: Array, phi: Array, w_mass: float, root: Root, complex_roots: ComplexRoots
) -> dict[str, Array]:
    """Return the neutrino's pt, eta and phi, the other root's pz, and whether none is real."""
    lepton_pt, lepton_eta, lepton_phi, lepton_mass = lepton
    pt = np.maximum(met, _LEAST_MET)
    mass2 = lepton_mass * lepton_mass
    transverse2 = lepton_pt * lepton_pt + mass2
    half_gap = 0.5 * (w_mass**2 - mass2)
    mu = half_gap + lepton_pt * pt * _cos(phi - lepton_phi)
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
    growth = np.exp(lepton_eta)  # vectorised on more processors than sinh
    lepton_pz = 0.5 * lepton_pt * (growth - 1 / growth)
    centre = mu * lepton_pz / transverse2
    spread = np.sqrt(np.maximum(discriminant, 0) * (transverse2 + lepton_pz**2)) / transverse2
    spread = np.copysign(spread, centre if root == "smaller" else centre - lepton_pz)
    eta = np.arcsinh((centre - spread) / pt)
    return {"pt": pt, "eta": eta, "phi": phi, "pz_other": centre + spread, "is_complex": is_complex}
