"""The coordinates of a whole ttbar event."""

from collections.abc import Sequence
from typing import ClassVar

from monster_hep.arrays import Numbers
from monster_hep.density.coordinates import (
    Coordinates,
    WideShell,
    cartesian,
    onto_shell,
    to_laboratory,
    turned,
)
from monster_hep.physics.kinematics import W_MASS, asinh, sinh, summed, with_energy

_MAX_MASS_COORDINATE = 3.5


def _runs(rows: Numbers, size: int) -> list[Numbers]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


class TopPair(Coordinates):
    """Each neutrino in its lepton's ``Shell``; each top less its neutrino; then their mean mass.

    The tops' momenta are turned and mirrored like the first lepton's frame, but not boosted. The
    context is each lepton's shell; the units of those momenta across and along the beam; the
    centre and the unit of ln(mass); and whether the first lepton is the negative one.

    The neutrinos come first, so that their own density is that of the leading coordinates.
    """

    LEPTONS: ClassVar[int]
    FURTHER_ROWS = 5

    def __init__(self, *context: Numbers) -> None:
        super().__init__(*context)
        size = WideShell.ROWS
        self.shells = [WideShell(*context[size * i :][:size]) for i in range(self.LEPTONS)]
        across, along, self.mass, self.mass_unit, self.swapped = context[-self.FURTHER_ROWS :]
        self.units, self.xp = (across, across, along), self.shells[0].xp

    def one_sided(self) -> "TopPair":
        """Return an invertible copy, in which symmetric events are not mirrored."""
        shells = (row for shell in self.shells for row in shell.one_sided().context)
        return type(self)(*shells, *self.context[-self.FURTHER_ROWS :])

    def arranged(self, pair: list[Numbers]) -> list[Numbers]:
        """Turn the order by charge into the order of the leptons, or back."""
        if self.LEPTONS == 1 or not pair:
            return pair
        return [self.xp.where(self.swapped > 0, one, other) for one, other in (pair[::-1], pair)]

    def split(self, vectors: Numbers) -> tuple[list[Numbers], list[Numbers]]:
        """Return the neutrinos' rows and the tops', if there are any, in the leptons' order."""
        end = 3 * self.LEPTONS
        return self.arranged(_runs(vectors[:end], 3)), self.arranged(_runs(vectors[end:], 4))

    def join(self, neutrinos: list[Numbers], tops: list[Numbers]) -> Numbers:
        """Undo ``split``."""
        return self.xp.concat((*self.arranged(neutrinos), *self.arranged(tops)))

    def to_frame(self, vector: Numbers) -> Numbers:
        """Turn (pt, eta, phi) into the frame's (px, py, pz)."""
        first = self.shells[0]
        px, py, pz = cartesian(self.xp.stack((vector[0], vector[1], vector[2] - first.phi)))
        return self.xp.stack((px, py * first.sign_y, pz * first.sign_z))

    def from_frame(self, momentum: Numbers) -> Numbers:
        """Undo ``to_frame``."""
        (px, py, pz), first = momentum, self.shells[0]
        return to_laboratory(px, py * first.sign_y, pz * first.sign_z, 0, first.phi)

    def on_shell(self, side: int, momentum: Numbers) -> Numbers:
        """Return a near momentum of the frame that has the W's mass with one of the leptons."""
        (px, py, pz), first, own = momentum, self.shells[0], self.shells[side]
        angle, growth = (own.phi - first.phi) * first.sign_y, self.xp.exp(own.eta * first.sign_z)
        gamma, kick = 0.5 * (growth + 1 / growth), 0.5 * (growth - 1 / growth)
        pz = gamma * pz - kick * self.xp.sqrt((momentum**2).sum(0) + 1e-6)
        if side:
            px, py = turned(px, py, -angle)
        k = 0.5 * W_MASS**2 / own.pt
        px, factor = onto_shell(px, py, pz, k)
        py, pz = py * factor, gamma * pz * factor + kick * (px + k)
        return self.xp.stack((*(turned(px, py, angle) if side else (px, py)), pz))

    def _neutrino(self, y: Numbers, side: int) -> Sequence[Numbers]:
        return self.shells[side].first_momentum(y[3 * side :])

    def _top(self, y: Numbers, side: int) -> Sequence[Numbers]:
        """Return a top's px, py and pz in the laboratory."""
        (across, _, along), first = self.units, self.shells[0]
        y0, y1, y2 = y[3 * (self.LEPTONS + side) :][:3]
        cos, sin = across * self.xp.cos(first.phi), across * self.xp.sin(first.phi)
        px, py = cos * y0 - (sin * first.sign_y) * y1, sin * y0 + (cos * first.sign_y) * y1
        rest = px, py, y2 * (along * first.sign_z)
        return summed([rest, self._neutrino(y, side)]) if side < self.LEPTONS else rest

    def _top_mass(self, y: Numbers) -> Numbers:
        mass = sinh(y[-1].clip(-_MAX_MASS_COORDINATE, _MAX_MASS_COORDINATE))
        return self.mass * self.xp.exp(mass * self.mass_unit)

    def decode(self, y: Numbers) -> Numbers:
        neutrinos = [shell.decode(y[3 * side :]) for side, shell in enumerate(self.shells)]
        mass = self._top_mass(y)[None]
        momenta = (self._top(y, side) for side in range(2))
        tops = [self.xp.concat((to_laboratory(px, py, pz, 0, 0), mass)) for px, py, pz in momenta]
        return self.join(neutrinos, tops)

    def total(self, y: Numbers, vectors: Sequence[slice]) -> Sequence[Numbers]:
        if len(vectors) > 1:  # the two tops, whose order does not matter
            mass = self._top_mass(y)
            return summed([with_energy(self._top(y, side), mass) for side in range(2)])
        start, first_top = vectors[0].start, 3 * self.LEPTONS
        is_top, side = start >= first_top, int(start not in (0, first_top))
        part = self._top if is_top else self._neutrino
        momentum = part(y, side)
        if self.LEPTONS == 2:
            pairs = zip(part(y, 1 - side), momentum, strict=True)
            momentum = [self.xp.where(self.swapped > 0, *pair) for pair in pairs]
        return with_energy(momentum, self._top_mass(y) if is_top else None)

    def encode(self, vectors: Numbers) -> tuple[Numbers, Numbers]:
        neutrinos, tops = self.split(vectors)
        parts = [shell.encode(x) for shell, x in zip(self.shells, neutrinos, strict=True)]
        for side, top in enumerate(tops):
            rest = self.to_frame(top)
            rest = rest - self.to_frame(neutrinos[side]) if side < self.LEPTONS else rest
            units = self.xp.stack(self.units)
            parts.append((rest / units, self.xp.log(top[0] * self.xp.cosh(top[1]) / units.prod(0))))
        if tops:
            mass = (0.5 * (tops[0][3:] + tops[1][3:])).clip(min=1.0)
            y = asinh(self.xp.log(mass / self.mass) / self.mass_unit)
            parts.append((y, -self.xp.log(mass * self.mass_unit * self.xp.cosh(y))[0]))
        rows, logs = zip(*parts, strict=True)
        return self.xp.concat(rows), self.xp.stack(logs).sum(0)


class OneLepton(TopPair):
    LEPTONS, DIMENSIONS, ROWS = 1, 10, WideShell.ROWS + TopPair.FURTHER_ROWS


class TwoLeptons(TopPair):
    LEPTONS, DIMENSIONS, ROWS = 2, 13, 2 * WideShell.ROWS + TopPair.FURTHER_ROWS
