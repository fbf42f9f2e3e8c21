"""The coordinates of a whole ttbar event."""

from typing import ClassVar

import torch
from torch import Tensor

from monster_hep.nn.coordinates import Coordinates, WideShell, cartesian, onto_shell, to_laboratory
from monster_hep.physics.kinematics import W_MASS

_MAX_MASS_COORDINATE = 3.5


def _turned(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = angle.cos(), angle.sin()
    return cos * x - sin * y, sin * x + cos * y


class TopPair(Coordinates):
    """Each neutrino in its lepton's ``Shell``; each top less its neutrino; then their mean mass.

    The tops' momenta are turned and mirrored like the first lepton's frame, but not boosted. The
    context is each lepton's shell; the units of those momenta across and along the beam; the
    centre and the unit of ln(mass); and whether the first lepton is the negative one.

    The neutrinos come first, so that their own density is that of the leading coordinates.
    """

    LEPTONS: ClassVar[int]
    FURTHER_ROWS = 5

    def __init__(self, *context: Tensor) -> None:
        super().__init__(*context)
        size = WideShell.ROWS
        self.shells = [WideShell(*context[size * i :][:size]) for i in range(self.LEPTONS)]
        across, along, self.mass, self.mass_unit, self.swapped = context[-self.FURTHER_ROWS :]
        self.units = (across, across, along)

    def one_sided(self) -> "TopPair":
        """Return an invertible copy, in which symmetric events are not mirrored."""
        shells = (row for shell in self.shells for row in shell.one_sided().context)
        return type(self)(*shells, *self.context[-self.FURTHER_ROWS :])

    def arranged(self, pair: list[Tensor]) -> list[Tensor]:
        """Turn the order by charge into the order of the leptons, or back."""
        if self.LEPTONS == 1 or not pair:
            return pair
        return [torch.where(self.swapped > 0, one, other) for one, other in (pair[::-1], pair)]

    def split(self, vectors: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Return the neutrinos' rows and the tops', if there are any, in the leptons' order."""
        end = 3 * self.LEPTONS
        tops = list(vectors[end:].split(4)) if len(vectors) > end else []
        return self.arranged(list(vectors[:end].split(3))), self.arranged(tops)

    def join(self, neutrinos: list[Tensor], tops: list[Tensor]) -> Tensor:
        """Undo ``split``."""
        return torch.cat((*self.arranged(neutrinos), *self.arranged(tops)))

    def to_frame(self, vector: Tensor) -> Tensor:
        """Turn (pt, eta, phi) into the frame's (px, py, pz)."""
        first = self.shells[0]
        px, py, pz = cartesian(torch.stack((vector[0], vector[1], vector[2] - first.phi)))
        return torch.stack((px, py * first.sign_y, pz * first.sign_z))

    def from_frame(self, momentum: Tensor) -> Tensor:
        """Undo ``to_frame``."""
        (px, py, pz), first = momentum.unbind(), self.shells[0]
        return to_laboratory(px, py * first.sign_y, pz * first.sign_z, 0, first.phi)

    def on_shell(self, side: int, momentum: Tensor) -> Tensor:
        """Return a near momentum of the frame that has the W's mass with one of the leptons."""
        (px, py, pz), first, own = momentum.unbind(), self.shells[0], self.shells[side]
        angle, growth = (own.phi - first.phi) * first.sign_y, (own.eta * first.sign_z).exp()
        cosh, sinh = 0.5 * (growth + 1 / growth), 0.5 * (growth - 1 / growth)
        pz = cosh * pz - sinh * (momentum.square().sum(0) + 1e-6).sqrt()
        if side:
            px, py = _turned(px, py, -angle)
        k = 0.5 * W_MASS**2 / own.pt
        px, factor = onto_shell(px, py, pz, k)
        py, pz = py * factor, cosh * pz * factor + sinh * (px + k)
        return torch.stack((*(_turned(px, py, angle) if side else (px, py)), pz))

    def decode(self, y: Tensor) -> Tensor:
        *parts, mass = y.split(3)
        neutrinos = [shell.decode(part) for shell, part in zip(self.shells, parts, strict=False)]
        mass = mass.clamp(-_MAX_MASS_COORDINATE, _MAX_MASS_COORDINATE).sinh()
        mass, tops = self.mass * (mass * self.mass_unit).exp(), []
        for side, part in enumerate(parts[self.LEPTONS :]):
            rest = torch.stack([x * unit for x, unit in zip(part, self.units, strict=True)])
            momentum = rest + self.to_frame(neutrinos[side]) if side < self.LEPTONS else rest
            tops.append(torch.cat((self.from_frame(momentum), mass)))
        return self.join(neutrinos, tops)

    def encode(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        neutrinos, tops = self.split(vectors)
        parts = [shell.encode(x) for shell, x in zip(self.shells, neutrinos, strict=True)]
        for side, top in enumerate(tops):
            rest = self.to_frame(top)
            rest = rest - self.to_frame(neutrinos[side]) if side < self.LEPTONS else rest
            units = torch.stack(self.units)
            parts.append((rest / units, (top[0] * top[1].cosh() / units.prod(0)).log()))
        if tops:
            mass = (0.5 * (tops[0][3:] + tops[1][3:])).clamp(min=1.0)
            y = ((mass / self.mass).log() / self.mass_unit).asinh()
            parts.append((y, -(mass * self.mass_unit * y.cosh())[0].log()))
        rows, logs = zip(*parts, strict=True)
        return torch.cat(rows), torch.stack(logs).sum(0)


class OneLepton(TopPair):
    LEPTONS, DIMENSIONS, ROWS = 1, 10, WideShell.ROWS + TopPair.FURTHER_ROWS


class TwoLeptons(TopPair):
    LEPTONS, DIMENSIONS, ROWS = 2, 13, 2 * WideShell.ROWS + TopPair.FURTHER_ROWS
