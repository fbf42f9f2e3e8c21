"""The posterior of one physical quantity: in closed form where there is one, else from draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from monster_hep.arrays import Numbers, namespace
from monster_hep.density.coordinates import Coordinates, cartesian
from monster_hep.density.densities import Density
from monster_hep.density.functions import ordered
from monster_hep.events.flat import with_masses
from monster_hep.model.signature import Signature
from monster_hep.physics.kinematics import Momentum, asinh, rapidity

_OF_MOMENTUM = ("px", "py", "pz", "pt", "eta")
_POINTS, _POINTS_OF_A_PAIR = 383, 2039
"""Even draws, as many primes. Either gives a quantile as well as 2,048 random ones would."""
_GRID_AT_ONCE = 16


@dataclass(frozen=True)
class Quantity:
    """A quantity ``name`` of the vector whose rows start with ``prefix``, or of the event."""

    signature: Signature
    prefix: str
    name: str
    is_exact: bool

    @property
    def points(self) -> int:
        """How many it works on for each event."""
        return (
            16
            if self.is_exact
            else _POINTS_OF_A_PAIR
            if len(self.signature.vectors) > 1
            else _POINTS
        )

    def _sorted_draws(self, density: Density, lepton: Numbers) -> Numbers:
        return ordered(self._values(density.cover(self.points), density.coordinates, lepton))

    def _values(self, y: Numbers, coordinates: Coordinates, lepton: Numbers) -> Numbers:
        xp, name, signature = namespace(y), self.name, self.signature
        if name in signature.outputs:
            return with_masses(signature, coordinates.decode(y))[signature.answer_rows.index(name)]
        if first := signature.answer_rows.index(f"{self.prefix}pt"):
            rows = coordinates.decode(y)[first:]
            if name in ("mass", "rapidity"):
                return rows[3] if name == "mass" else rapidity(Momentum(*rows[:4]))
        px, py, pz = cartesian(rows) if first else coordinates.first_momentum(y)
        if name in ("px", "py", "pz"):
            return {"px": px, "py": py, "pz": pz}[name]
        pt = xp.sqrt(px * px + py * py)
        if name != "w_mass":
            return pt if name == "pt" else asinh(pz / pt)
        x, y, z = cartesian(lepton)
        energies = xp.sqrt((pt * pt + pz * pz) * (x * x + y * y + z * z))
        return xp.sqrt(2 * (energies - px * x - py * y - pz * z).clip(min=0.0))

    def quantiles(self, levels: Sequence[float], density: Density, lepton: Numbers) -> Numbers:
        """Return (levels, N), given the lepton's pt, eta and phi."""
        xp = density.mixture.xp
        if self.is_exact:
            axis = density.coordinates.axis(self.name)
            wanted = xp.asarray(levels, dtype=xp.float64, device=lepton.device)
            return axis.from_coordinate(density.mixture.quantile(axis.number, wanted))
        draws = self._sorted_draws(density, lepton)
        return xp.stack([draws[int(level * self.points)] for level in levels])

    def marginal(self, grid: Numbers, density: Density, lepton: Numbers) -> Numbers:
        """Return the density (G, N) at values (G, 1)."""
        xp = density.mixture.xp
        if self.is_exact:
            axis = density.coordinates.axis(self.name)
            coordinate, slope = axis.to_coordinate(grid)
            return density.mixture.marginal(axis.number, coordinate) * slope
        # A kernel estimate, at half Silverman's width for two peaks.
        draws, count = self._sorted_draws(density, lepton).T, self.points
        width = (0.33 * count**-0.2 * (draws[:, 3 * count // 4] - draws[:, count // 4]))[:, None]
        scaled, places = draws / width, xp.astype(grid[:, None] / width, xp.float32)
        sums = [
            xp.exp(-0.5 * ((places[start:][:_GRID_AT_ONCE] - scaled) ** 2).clip(max=100.0)).mean(2)
            for start in range(0, max(len(grid), 1), _GRID_AT_ONCE)
        ]
        return xp.concat(sums) / (width[:, 0] * math.sqrt(2 * math.pi))


def quantities(signature: Signature, coordinates: type[Coordinates]) -> dict[str, Quantity]:
    """All that have a marginal, by the names that callers use."""
    pairs = [("", name) for name in signature.named("mass")]
    for vector, prefix in signature.vectors.items():
        is_massive = signature.outputs[vector] == "massive_vector"
        further = ("rapidity", "mass") * is_massive if prefix else ("w_mass",)
        pairs += [(prefix, name) for name in (*_OF_MOMENTUM, *further)]
    return {a + b: Quantity(signature, a, b, a + b in coordinates.AXES) for a, b in pairs}
