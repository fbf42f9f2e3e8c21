"""Four-vectors and their coordinates."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from monster_hep.arrays import Array, Elementwise, Mask, Numbers, Positions, namespace
from monster_hep.errors import InputError

W_MASS = 80.38
TOP_MASS = 173.0
MAX_PT = 7000.0
"""The beam energy: no object has more."""


def _is_single(x: Numbers) -> bool:
    return isinstance(x, np.ndarray) and x.dtype == np.float32


def sinh(x: Numbers) -> Numbers:
    """NumPy's own is slow in float32. This is good to 1e-7, which is ample for a rapidity."""
    if not _is_single(x):
        return namespace(x).sinh(x)
    growth = np.exp(x)
    return 0.5 * (growth - 1 / growth)


def asinh(x: Numbers) -> Numbers:
    """Its inverse, likewise."""
    if not _is_single(x):
        return namespace(x).asinh(x)
    return np.copysign(np.log(abs(x) + np.sqrt(x * x + 1)), x)


class Momentum(NamedTuple):
    """Four-vectors, as arrays of one shape."""

    pt: Array
    eta: Array
    phi: Array
    mass: Array

    @classmethod
    def of(cls, columns: Mapping[str, Array], prefix: str = "") -> "Momentum":
        """Pick the columns of one vector by name. Without a mass, it is massless."""
        pt, eta, phi = (columns[prefix + name] for name in ("pt", "eta", "phi"))
        mass = columns.get(prefix + "mass")
        return cls(pt, eta, phi, namespace(pt).zeros_like(pt) if mass is None else mass)

    def take(self, rows: Positions | Mask | tuple[Array | int, ...]) -> "Momentum":
        """Some of the vectors."""
        return Momentum(*(part[rows] for part in self))

    def astype(self, dtype: type) -> "Momentum":
        """The vectors in another precision."""
        return Momentum(*(part.astype(dtype, copy=False) for part in self))

    def cartesian(self) -> tuple[Array, Array, Array, Array]:
        """Return the energy, px, py and pz."""
        xp, pt = namespace(self.pt), self.pt
        pz = pt * sinh(self.eta)
        energy = xp.sqrt(pt * pt + pz * pz + self.mass * self.mass)
        return energy, pt * xp.cos(self.phi), pt * xp.sin(self.phi), pz

    def components(self) -> dict[str, Array]:
        """Every coordinate, by name."""
        energy, px, py, pz = self.cartesian()
        polar = {"pt": self.pt, "eta": self.eta, "phi": self.phi}
        return {"px": px, "py": py, "pz": pz, **polar, "energy": energy}


def to_polar(px: Array, py: Array, pz: Array) -> tuple[Array, Array, Array]:
    """Return pt, eta, phi."""
    pt = np.hypot(px, py)
    return pt, np.arcsinh(pz / pt), np.arctan2(py, px)


def rapidity(vectors: Momentum) -> Array:
    """Return the rapidity along the beam."""
    xp, (pt, eta, _, mass) = namespace(vectors.pt), vectors
    along: Array = asinh(pt * sinh(eta) / xp.sqrt(pt * pt + mass * mass))
    return along


def delta_phi(a: Array, b: Array | float) -> Array:
    """Return ``a - b`` wrapped into [-pi, pi]."""
    return wrapped(a - b)


def wrapped(angle: Array) -> Array:
    """Return an angle in [-pi, pi]."""
    return angle - (angle * (0.5 / math.pi)).round() * (2 * math.pi)


def four(vectors: Momentum) -> Array:
    """Return (E, px, py, pz) along a new first axis."""
    return np.stack(vectors.cartesian())


def minkowski(a: Array | Sequence[Elementwise], b: Array | Sequence[Elementwise]) -> Any:
    """Return the product of such four-vectors, or of their components as tensors."""
    return a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3]


def summed(vectors: Sequence[Sequence[Elementwise]]) -> list[Elementwise]:
    """Add vectors that are given by their components."""
    return [sum(parts[1:], parts[0]) for parts in zip(*vectors, strict=True)]


def with_energy(momentum: Sequence[Numbers], mass: Numbers = None) -> tuple[Numbers, ...]:
    """Return E, px, py and pz from the last three."""
    px, py, pz = momentum
    square = px * px + py * py + pz * pz
    return namespace(px).sqrt(square if mass is None else square + mass * mass), px, py, pz


def invariant_mass(p4: Any) -> Array:
    """Return the mass of such four-vectors."""
    mass: Array = minkowski(p4, p4).clip(min=0.0) ** 0.5
    return mass


def rows_of(**vectors: Array) -> dict[str, Array]:
    """Return ``NAME_pt`` and so on of such four-vectors."""
    polar = {name: Momentum(*to_polar(*p4[1:]), invariant_mass(p4)) for name, p4 in vectors.items()}
    return {f"{name}_{k}": x for name, vector in polar.items() for k, x in vector._asdict().items()}


def mass_of(*vectors: Momentum) -> Array:
    """Return the invariant mass of the vectors' sum."""
    return invariant_mass(summed([vector.cartesian() for vector in vectors]))


@np.errstate(all="ignore")
def cos_theta_star(lepton: Momentum, neutrino: Momentum, b: Momentum) -> Array:
    """Return the cosine, in the W's rest frame, between the lepton and the reversed b."""
    ell, nu, jet = map(four, (lepton, neutrino, b))
    w = ell + nu
    energy, b_energy = (minkowski(vector, w) / np.sqrt(minkowski(w, w)) for vector in (ell, jet))
    lengths = np.sqrt((energy**2 - lepton.mass**2) * (b_energy**2 - b.mass**2))
    return np.asarray((minkowski(ell, jet) - energy * b_energy) / lengths)


def momentum_error(a: Momentum, b: Momentum) -> Array:
    """Return |dp|, the length of the difference of two three-momenta."""
    pairs = zip(a.cartesian()[1:], b.cartesian()[1:], strict=True)
    return np.asarray(np.sqrt(sum((x - y) ** 2 for x, y in pairs)))


def gev_per_unit(units: str) -> float:
    """Return the factor that turns a momentum in ``units`` into GeV."""
    factors = {"gev": 1.0, "mev": 1e-3}
    if str(units).lower() not in factors:
        raise InputError(f"units must be 'GeV' or 'MeV', not {units!r}")
    return factors[units.lower()]
