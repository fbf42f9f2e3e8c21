"""The posterior of one physical quantity: in closed form where there is one, else from draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monster_hep.arrays import Numbers, namespace
from monster_hep.density import draws
from monster_hep.density.coordinates import Coordinates, cartesian
from monster_hep.density.densities import Density
from monster_hep.density.weighted import WeightedPoints
from monster_hep.model.signature import Signature
from monster_hep.physics.kinematics import asinh, invariant_mass, summed, with_energy

_OF_MOMENTUM = ("px", "py", "pz", "pt", "eta")
_POINTS, _POINTS_OF_A_PAIR = 300, 600
"""Even draws. Either gives the ends of a 68% interval as well as 2,048 random ones would."""
_TAIL, _MOST_TIMES = 0.16, 8


def _of_vector(name: str, p4: Sequence[Numbers], lepton: Numbers) -> Numbers:
    energy, px, py, pz = p4
    match name:
        case "px" | "py" | "pz":
            return {"px": px, "py": py, "pz": pz}[name]
        case "pt" | "eta":
            pt = (px * px + py * py) ** 0.5
            return pt if name == "pt" else asinh(pz / pt)
        case "rapidity":
            # Far along the beam, rounding could leave less than pT.
            across = namespace(pz).maximum((energy - pz) * (energy + pz), px * px + py * py)
            return asinh(pz / across**0.5)
        case "w_mass":
            return invariant_mass(summed([p4, with_energy(tuple(cartesian(lepton)))]))
    return invariant_mass(p4)


@dataclass(frozen=True)
class Quantity:
    """A quantity ``name`` of the sum of the vectors that lie in some rows."""

    name: str
    vectors: tuple[slice, ...]
    is_exact: bool
    usual_points: int

    def points(self, tail: float = _TAIL / 16) -> int:
        """How many it works on for each event: more, the smaller a tail that matters."""
        times = min(math.ceil(math.sqrt(_TAIL / max(tail, 1e-9)) - 0.1), _MOST_TIMES)
        return 16 if self.is_exact else self.usual_points * times

    def _drawn(self, points: int, density: Density, lepton: Numbers) -> WeightedPoints:
        mixture, coordinates = density.mixture, density.coordinates
        sets = draws.strata(points, *mixture.mean.shape[:2])
        y, weights = mixture.stratified([mixture.xp.asarray(z, device=lepton.device) for z in sets])
        events_first = type(coordinates)(*(row[:, None] for row in coordinates.context))
        with np.errstate():  # which restores the buffer's size
            np.setbufsize(256)  # with a longer one, NumPy copies each event's numbers to its points
            values = _of_vector(self.name, events_first.total(y, self.vectors), lepton[..., None])
        return WeightedPoints(values, weights, [z.shape[1] for z in sets])

    def ends(self, tail: float, density: Density, lepton: Numbers) -> Numbers:
        """Return the quantiles (2, N) that cut off both tails, given the lepton's pt, eta, phi."""
        xp, levels = density.mixture.xp, [tail, 1 - tail]
        if not self.is_exact:
            return self._drawn(self.points(tail), density, lepton).quantiles(levels)
        axis = density.coordinates.axis(self.name)
        wanted = xp.asarray(levels, dtype=xp.float64, device=lepton.device)
        return axis.from_coordinate(density.mixture.quantile(axis.number, wanted))

    def marginal(self, grid: Numbers, density: Density, lepton: Numbers) -> Numbers:
        """Return the density (G, N) at values (G, 1)."""
        if not self.is_exact:
            return self._drawn(self.points(), density, lepton).density(grid)
        axis = density.coordinates.axis(self.name)
        coordinate, slope = axis.to_coordinate(grid)
        return density.mixture.marginal(axis.number, coordinate) * slope


def quantities(signature: Signature, coordinates: type[Coordinates]) -> dict[str, Quantity]:
    """All that have a marginal, by the names that callers use."""
    owners = [vector for vector, _ in signature.vector_rows.values()]
    rows = {k: slice(owners.index(k), owners.index(k) + owners.count(k)) for k in signature.vectors}
    massive = signature.named("massive_vector")
    found = dict.fromkeys(signature.named("mass"), ("mass", massive))
    for vector, prefix in signature.vectors.items():
        further = ("rapidity", "mass") * (vector in massive) if prefix else ("w_mass",)
        found |= {prefix + name: (name, (vector,)) for name in (*_OF_MOMENTUM, *further)}
    points = _POINTS_OF_A_PAIR if len(rows) > 1 else _POINTS
    return {
        key: Quantity(name, tuple(rows[k] for k in vectors), key in coordinates.AXES, points)
        for key, (name, vectors) in found.items()
    }
