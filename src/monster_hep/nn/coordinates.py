"""The coordinates that a mixture lives in, and their map to momenta."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from monster_hep.physics.kinematics import W_MASS


def cartesian(polar: Tensor) -> Tensor:
    """Turn the first three rows, (pt, eta, phi), into (px, py, pz)."""
    pt, eta, phi = polar[:3].unbind()
    return torch.stack((phi.cos(), phi.sin(), eta.sinh())) * pt


def to_laboratory(px: Tensor, py: Tensor, pz: Tensor, eta: Tensor | float, phi: Tensor) -> Tensor:
    """Return (pt, eta, phi) from a massless momentum in a frame that is boosted and turned."""
    pt = (px * px + py * py + 1e-12).sqrt()
    phi = torch.atan2(py, px) + phi
    phi = phi - (phi * (0.5 / torch.pi)).round() * (2 * torch.pi)
    return torch.stack((pt, (pz / pt).asinh() + eta, phi))


def onto_shell(px: Tensor, py: Tensor, pz: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
    """Return the px and the factor on (py, pz) of a near point with the W's mass.

    The shell is the paraboloid py^2 + pz^2 = 2 k px + k^2. Where it is steep, px is kept.
    """
    k2, across = k * k, py * py + pz * pz
    ring = (2 * k * px + k2).relu()
    factor2 = (k2 * across + ring * ring) / ((k2 + ring) * (across + 1e-3))
    return (factor2 * across - k2) / (2 * k), (factor2 + 1e-12).sqrt()


class Axis(NamedTuple):
    """A physical quantity that is a rising function of one coordinate, so has closed forms."""

    number: int
    to_coordinate: Callable[[Tensor], tuple[Tensor, Tensor]]
    """Returns the coordinate and its derivative."""
    from_coordinate: Callable[[Tensor], Tensor]


class Coordinates(ABC):
    """An invertible map for each of N events, fixed by a context of shape (ROWS, N)."""

    DIMENSIONS: ClassVar[int] = 3
    ROWS: ClassVar[int] = 0
    AXES: ClassVar[tuple[str, ...]] = ()
    """The quantities that have an ``axis``."""

    def __init__(self, *context: Tensor) -> None:
        self.context = context

    @abstractmethod
    def decode(self, y: Tensor) -> Tensor:
        """Turn coordinates (D, ..., N) into the signature's vector rows."""

    @abstractmethod
    def encode(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Turn vector rows into coordinates y, and ln |dy / d(px, py, eta of each)|."""

    def axis(self, quantity: str) -> Axis:
        """Return the axis along which one of ``AXES`` runs."""
        raise KeyError(quantity)


class Standardised(Coordinates):
    """The paper's: px, py and eta, less their three means and over their three widths."""

    ROWS = 6
    AXES = ("px", "py", "eta")
    _MAX_ETA = 12.0

    def __init__(self, *context: Tensor) -> None:
        super().__init__(*context)
        self.mean, self.width = context[:3], context[3:]

    def decode(self, y: Tensor) -> Tensor:
        px, py, eta = (y[i] * self.width[i] + self.mean[i] for i in range(3))
        eta = eta.clamp(-self._MAX_ETA, self._MAX_ETA)
        return torch.stack(((px * px + py * py).sqrt(), eta, torch.atan2(py, px)))

    def encode(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        px, py, _ = cartesian(vectors)
        y = [(x - self.mean[i]) / self.width[i] for i, x in enumerate((px, py, vectors[1]))]
        return torch.stack(y), -torch.stack(self.width).log().sum(0)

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

    def __init__(self, *context: Tensor) -> None:
        super().__init__(*context)
        self.pt, self.eta, self.phi, self.sign_y, self.sign_z, self.centre, *units = context
        self.py_unit: Tensor | float = units[0] if units else self.PY_UNIT
        self.pz_unit: Tensor | float = units[1] if units else self.PZ_UNIT

    def one_sided(self) -> Self:
        """Return an invertible copy, in which symmetric events are not mirrored."""
        y, z = (sign + 1 - sign.abs() for sign in (self.sign_y, self.sign_z))
        return type(self)(self.pt, self.eta, self.phi, y, z, *self.context[5:])

    def _w_mass(self, u: Tensor) -> Tensor:
        return W_MASS * (self.WIDTH * u.clamp(-self._MAX_U, self._MAX_U).sinh()).exp()

    def _u(self, log_mass_ratio: Tensor) -> Tensor:
        return (log_mass_ratio / self.WIDTH).asinh()

    def decode(self, y: Tensor) -> Tensor:
        return self.momentum(self._w_mass(y[0]), y[1], y[2])

    def momentum(self, w_mass: Tensor | float, y1: Tensor, y2: Tensor) -> Tensor:
        """Return (pt, eta, phi) from the W mass and the last two coordinates."""
        k = (0.5 * w_mass * w_mass) / self.pt
        py = (y1 * self.py_unit + self.centre).clamp(-self._MAX_P, self._MAX_P) * self.sign_y
        pz = (y2 * self.pz_unit).clamp(-self._MAX_P, self._MAX_P) * self.sign_z
        return self.to_laboratory(0.5 * ((py * py + pz * pz) / k - k), py, pz)

    def to_laboratory(self, px: Tensor, py: Tensor, pz: Tensor) -> Tensor:
        """Return (pt, eta, phi) from a momentum in the lepton's frame, no longer mirrored."""
        return to_laboratory(px, py, pz, self.eta, self.phi)

    def encode(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        pt, deta, dphi = vectors[0], vectors[1] - self.eta, vectors[2] - self.phi
        mass2 = 4 * self.pt * pt * ((deta / 2).sinh().square() + (dphi / 2).sin().square())
        u = self._u(0.5 * (mass2 / W_MASS**2 + 1e-12).log())
        py, pz = pt * dphi.sin() * self.sign_y, pt * deta.sinh() * self.sign_z
        y = torch.stack((u, (py - self.centre) / self.py_unit, pz / self.pz_unit))
        return y, -(2 * self.WIDTH * self.py_unit * self.pz_unit * u.cosh()).log()

    def axis(self, quantity: str) -> Axis:
        def to_u(mass: Tensor) -> tuple[Tensor, Tensor]:
            mass = mass.clamp(min=1e-9)
            u = self._u((mass / W_MASS).log())
            return u, 1 / (self.WIDTH * mass * u.cosh())

        return Axis(0, to_u, self._w_mass)


class WideShell(Shell):
    """The same up to the collider's energy. The context ends in each event's units of py and pz."""

    ROWS = 8
    _MAX_U = 6.0
    _MAX_P = 14000.0
