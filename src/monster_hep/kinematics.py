"""Coordinate formulas, as pure functions of NumPy arrays (or any that NumPy dispatches to)."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy array, or its CuPy or torch counterpart when the data is on a GPU."""

W_MASS = 80.38
TOP_MASS = 173.0


def to_cartesian(pt: Array, eta: Array, phi: Array) -> tuple[Array, Array, Array]:
    """Return px, py, pz."""
    return pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)


def to_polar(px: Array, py: Array, pz: Array) -> tuple[Array, Array, Array]:
    """Return pt, eta, phi."""
    pt = np.hypot(px, py)
    return pt, np.arcsinh(pz / pt), np.arctan2(py, px)


def energy(pt: Array, eta: Array, mass: Array) -> Array:
    """Return the energy of a four-vector."""
    return np.hypot(pt * np.cosh(eta), mass)


def delta_phi(a: Array, b: Array) -> Array:
    """Return ``a - b`` wrapped into [-pi, pi]."""
    difference = a - b
    return difference - (difference * (0.5 / math.pi)).round() * (2 * math.pi)


def invariant_mass(*vectors: Sequence[Array]) -> Array:
    """Return the mass of the sum of (pt, eta, phi, mass) vectors."""
    parts = [(energy(pt, eta, m), *to_cartesian(pt, eta, phi)) for pt, eta, phi, m in vectors]
    total, px, py, pz = (sum(component) for component in zip(*parts, strict=True))
    return np.sqrt(np.maximum(total**2 - px**2 - py**2 - pz**2, 0))


def momentum_error(a: Sequence[Array], b: Sequence[Array]) -> Array:
    """Return |dp|, the length of the difference of two (pt, eta, phi) momenta."""
    pairs = zip(to_cartesian(*a[:3]), to_cartesian(*b[:3]), strict=True)
    return np.sqrt(sum((x - y) ** 2 for x, y in pairs))
