"""The coordinates that a mixture lives in, and their map to momenta."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Self

from monster_hep.arrays import Numbers, namespace
from monster_hep.model.signature import VECTOR
from monster_hep.physics.kinematics import (
    W_MASS,
    Momentum,
    asinh,
    sinh,
    summed,
    with_energy,
    wrapped,
)


def cartesian(polar: Numbers) -> Numbers:
    """Turn the first three rows, (pt, eta, phi), into (px, py, pz)."""
    xp, (pt, eta, phi) = namespace(polar), polar[:3]
    return xp.stack((xp.cos(phi), xp.sin(phi), sinh(eta))) * pt


def turned(x: Numbers, y: Numbers, angle: Numbers) -> tuple[Numbers, Numbers]:
    """Rotate about the beam."""
    xp = namespace(angle)
    cos, sin = xp.cos(angle), xp.sin(angle)
    return cos * x - sin * y, sin * x + cos * y


def to_laboratory(px: Numbers, py: Numbers, pz: Numbers, eta: Numbers, phi: Numbers) -> Numbers:
    """Return (pt, eta, phi) from a massless momentum in a frame that is boosted and turned."""
    xp = namespace(px)
    pt = xp.sqrt((px * px + py * py).clip(min=1e-12))
    # atan2 by the half angle, since ONNX has none and its stand-in is slow.
    is_behind = xp.astype(px < 0, px.dtype)
    angle = xp.atan(py / (pt + abs(px))) * (2 - 4 * is_behind) + math.pi * is_behind
    return xp.stack((pt, asinh(pz / pt) + eta, wrapped(angle + phi)))


def onto_shell(px: Numbers, py: Numbers, pz: Numbers, k: Numbers) -> tuple[Numbers, Numbers]:
    """Return the px and the factor on (py, pz) of a near point with the W's mass.

    The shell is the paraboloid py^2 + pz^2 = 2 k px + k^2. Where it is steep, px is kept.
    """
    k2, across = k * k, py * py + pz * pz
    ring = (2 * k * px + k2).clip(min=0.0)
    factor2 = (k2 * across + ring * ring) / ((k2 + ring) * (across + 1e-3))
    return (factor2 * across - k2) / (2 * k), namespace(k).sqrt(factor2.clip(min=1e-12))


class Axis(NamedTuple):
    """A physical quantity that is a rising function of one coordinate, so has closed forms."""

    number: int
    to_coordinate: Callable[[Numbers], tuple[Numbers, Numbers]]
    """Returns the coordinate and its derivative."""
    from_coordinate: Callable[[Numbers], Numbers]


class Coordinates(ABC):
    """An invertible map for each of N events, fixed by a context of shape (ROWS, N)."""

    DIMENSIONS: ClassVar[int] = 3
    ROWS: ClassVar[int] = 0
    AXES: ClassVar[tuple[str, ...]] = ()
    """The quantities that have an ``axis``."""

    def __init__(self, *context: Numbers) -> None:
        self.context = context

    @abstractmethod
    def decode(self, y: Numbers) -> Numbers:
        """Turn coordinates (D, ..., N) into the signature's vector rows."""

    @abstractmethod
    def encode(self, vectors: Numbers) -> tuple[Numbers, Numbers]:
        """Turn vector rows into coordinates y, and ln |dy / d(px, py, eta of each)|."""

    def first_momentum(self, y: Numbers) -> Sequence[Numbers]:
        """Turn coordinates into the first vector's px, py and pz."""
        return tuple(cartesian(self.decode(y)))

    def total(self, y: Numbers, vectors: Sequence[slice]) -> Sequence[Numbers]:
        """Turn coordinates into the summed E, px, py and pz of the vectors in some rows."""
        if list(vectors) == [slice(0, 3)]:
            return with_energy(self.first_momentum(y))
        rows = self.decode(y)
        own = (dict(zip(VECTOR, rows[at], strict=False)) for at in vectors)
        return summed([Momentum.of(each).cartesian() for each in own])

    def axis(self, quantity: str) -> Axis:
        """Return the axis along which one of ``AXES`` runs."""
        raise KeyError(quantity)


class Standardised(Coordinates):
    """The paper's: px, py and eta, less their three means and over their three widths."""

    ROWS = 6
    AXES = ("px", "py", "eta")
    _MAX_ETA = 12.0

    def __init__(self, *context: Numbers) -> None:
        super().__init__(*context)
        self.mean, self.width = context[:3], context[3:]

    def _unscaled(self, y: Numbers) -> tuple[Numbers, ...]:
        px, py, eta = (y[i] * self.width[i] + self.mean[i] for i in range(3))
        pt = namespace(y).sqrt(px * px + py * py)
        return px, py, pt, eta.clip(-self._MAX_ETA, self._MAX_ETA)

    def decode(self, y: Numbers) -> Numbers:
        xp, (px, py, pt, eta) = namespace(y), self._unscaled(y)
        return xp.stack((pt, eta, xp.atan2(py, px)))

    def first_momentum(self, y: Numbers) -> Sequence[Numbers]:
        px, py, pt, eta = self._unscaled(y)
        return px, py, pt * sinh(eta)

    def encode(self, vectors: Numbers) -> tuple[Numbers, Numbers]:
        (px, py, _), volume = cartesian(vectors), self.width[0] * self.width[1] * self.width[2]
        y = [(x - self.mean[i]) / self.width[i] for i, x in enumerate((px, py, vectors[1]))]
        return namespace(vectors).stack(y), -namespace(volume).log(volume)

    def axis(self, quantity: str) -> Axis:
        number = self.AXES.index(quantity)
        mean, width = self.mean[number], self.width[number]
        return Axis(number, lambda x: ((x - mean) / width, 1 / width), lambda y: y * width + mean)


class Shell(Coordinates):
    """Coordinates in which the W mass shell is the plane u = 0.

    The lepton's frame has the lepton, taken as massless, along x. There the neutrino has
    k = E - px = m(l nu)^2 / (2 pT_l), so that (m, py, pz) fix it. The coordinates are
    u = asinh(ln(m / mW) / WIDTH), (py - centre) / PY_UNIT and pz / PZ_UNIT.

    The context is the lepton's pt, eta and phi, the signs that mirror y and z, and the centre.
    A sign of 0 marks an event that is its own mirror image.
    """

    ROWS = 6
    AXES = ("w_mass",)
    WIDTH = 0.025
    PY_UNIT = 25.0
    PZ_UNIT = 50.0
    # The momentum grows doubly exponentially in u, so the far tails of a draw are cut off.
    _MAX_U = 5.0
    _MAX_P = 3000.0

    def __init__(self, *context: Numbers) -> None:
        super().__init__(*context)
        self.pt, self.eta, self.phi, self.sign_y, self.sign_z, self.centre, *units = context
        self.py_unit: Numbers = units[0] if units else self.PY_UNIT
        self.pz_unit: Numbers = units[1] if units else self.PZ_UNIT
        self.xp = namespace(self.pt)

    def one_sided(self) -> Self:
        """Return an invertible copy, in which symmetric events are not mirrored."""
        y, z = (sign + 1 - abs(sign) for sign in (self.sign_y, self.sign_z))
        return type(self)(self.pt, self.eta, self.phi, y, z, *self.context[5:])

    def _w_mass(self, u: Numbers) -> Numbers:
        return W_MASS * self.xp.exp(self.WIDTH * sinh(u.clip(-self._MAX_U, self._MAX_U)))

    def _u(self, log_mass_ratio: Numbers) -> Numbers:
        return asinh(log_mass_ratio / self.WIDTH)

    def decode(self, y: Numbers) -> Numbers:
        return self.momentum(self._w_mass(y[0]), y[1], y[2])

    def _in_frame(self, w_mass: Numbers, y1: Numbers, y2: Numbers) -> tuple[Numbers, ...]:
        k = w_mass * w_mass / (2 * self.pt)
        py = y1 * (self.py_unit * self.sign_y) + self.centre * self.sign_y
        pz = y2 * (self.pz_unit * self.sign_z)
        py, pz = py.clip(-self._MAX_P, self._MAX_P), pz.clip(-self._MAX_P, self._MAX_P)
        return 0.5 * ((py * py + pz * pz) / k - k), py, pz, k

    def momentum(self, w_mass: Numbers, y1: Numbers, y2: Numbers) -> Numbers:
        """Return (pt, eta, phi) from the W mass and the last two coordinates."""
        px, py, pz, _ = self._in_frame(w_mass, y1, y2)
        return self.to_laboratory(px, py, pz)

    def first_momentum(self, y: Numbers) -> Sequence[Numbers]:
        px, py, pz, k = self._in_frame(self._w_mass(y[0]), y[1], y[2])
        return *turned(px, py, self.phi), pz * self.xp.cosh(self.eta) + (px + k) * sinh(self.eta)

    def to_laboratory(self, px: Numbers, py: Numbers, pz: Numbers) -> Numbers:
        """Return (pt, eta, phi) from a momentum in the lepton's frame, no longer mirrored."""
        return to_laboratory(px, py, pz, self.eta, self.phi)

    def encode(self, vectors: Numbers) -> tuple[Numbers, Numbers]:
        xp, pt, deta, dphi = self.xp, vectors[0], vectors[1] - self.eta, vectors[2] - self.phi
        mass2 = 4 * self.pt * pt * (sinh(deta / 2) ** 2 + xp.sin(dphi / 2) ** 2)
        u = self._u(0.5 * xp.log((mass2 / W_MASS**2).clip(min=1e-12)))
        py, pz = pt * xp.sin(dphi) * self.sign_y, pt * sinh(deta) * self.sign_z
        y = xp.stack((u, (py - self.centre) / self.py_unit, pz / self.pz_unit))
        return y, -xp.log(2 * self.WIDTH * self.py_unit * self.pz_unit * xp.cosh(u))

    def axis(self, quantity: str) -> Axis:
        def to_u(mass: Numbers) -> tuple[Numbers, Numbers]:
            mass = mass.clip(min=1e-9)
            u = self._u(self.xp.log(mass / W_MASS))
            return u, 1 / (self.WIDTH * mass * self.xp.cosh(u))

        return Axis(0, to_u, self._w_mass)


class WideShell(Shell):
    """The same up to the collider's energy. The context ends in each event's units of py and pz."""

    ROWS = 8
    _MAX_U = 6.0
    _MAX_P = 14000.0
