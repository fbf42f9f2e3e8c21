"""The coordinates of a whole ttbar event."""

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
from monster_hep.physics.kinematics import W_MASS, asinh, sinh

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

    def decode(self, y: Numbers) -> Numbers:
        *parts, mass = _runs(y, 3)
        neutrinos = [shell.decode(part) for shell, part in zip(self.shells, parts, strict=False)]
        mass = sinh(mass.clip(-_MAX_MASS_COORDINATE, _MAX_MASS_COORDINATE))
        mass, tops = self.mass * self.xp.exp(mass * self.mass_unit), []
        for side, part in enumerate(parts[self.LEPTONS :]):
            rest = self.xp.stack([x * unit for x, unit in zip(part, self.units, strict=True)])
            momentum = rest + self.to_frame(neutrinos[side]) if side < self.LEPTONS else rest
            tops.append(self.xp.concat((self.from_frame(momentum), mass)))
        return self.join(neutrinos, tops)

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
