"""The posterior of N events: a mixture together with its coordinates."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from monster_hep.kinematics import Array
from monster_hep.modelfile import ModelInfo
from monster_hep.nn import draws, lbfgs
from monster_hep.nn.build import NETWORKS
from monster_hep.nn.coordinates import Coordinates, cartesian
from monster_hep.nn.mixture import PARAMETERS_PER_COMPONENT, Mixture
from monster_hep.nn.threads import torch_threads

# Of 99 draws, the 68th nearest bounds a further one with a probability of exactly 68%.
_RADIUS_DRAWS, _RADIUS_RANK = 99, 68
_DRAWS_AT_ONCE_ON_CPU, _DRAWS_AT_ONCE_ON_GPU = 2**14, 2**22


@dataclass(frozen=True)
class Density:
    """The mixtures and coordinates of N events in float64, and the keys of their random draws."""

    mixture: Mixture
    coordinates: Coordinates
    keys: Tensor

    def log_prob(self, neutrino: Tensor) -> Tensor:
        """Return the log density in (px, py, eta) at (pt, eta, phi)."""
        y, log_jacobian = self.coordinates.encode(neutrino)
        return self.mixture.log_prob(y) + log_jacobian

    def draw(self, count: int, seed: int) -> Tensor:
        """Return draws in the mixture's coordinates, (3, count, N)."""
        return self.mixture.sample(draws.uniform(self.keys, seed, count))

    def sample(self, count: int, seed: int) -> Tensor:
        """Return draws of (pt, eta, phi), (3, count, N)."""
        return self.coordinates.decode(self.draw(count, seed))

    def best_draw(self, count: int, seed: int) -> Tensor:
        """Return the (pt, eta, phi) of the draw where the mixture is highest."""
        y = self.draw(count, seed)
        best = self.mixture.log_prob(y).argmax(0)
        return self.coordinates.decode(y.gather(1, best.expand(3, 1, -1))[:, 0])

    def mode(self, max_iterations: int) -> Tensor:
        """Return the (pt, eta, phi) of the highest peak that L-BFGS finds from the K means."""
        _, components, events = self.mixture.mean.shape

        def objective(y: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
            value, gradient = self.mixture.select(starts % events).log_prob_and_gradient(y)
            return -value, -gradient

        peaks, values = lbfgs.minimise(objective, self.mixture.mean.flatten(1), max_iterations)
        best = values.reshape(components, events).argmin(0)
        peak = peaks.reshape(3, components, events).gather(1, best.expand(3, 1, -1))[:, 0]
        return self.coordinates.decode(peak)

    def radius(self, point: Tensor, seed: int) -> Tensor:
        """Return the |dp| from ``point`` within which 68% of the posterior lies."""
        miss = cartesian(self.sample(_RADIUS_DRAWS, seed)) - cartesian(point).unsqueeze(1)
        return miss.square().sum(0).kthvalue(_RADIUS_RANK, 0).values.sqrt()


class Densities:
    """A network's posterior rows, worked through in pieces that stay in cache."""

    def __init__(
        self, info: ModelInfo, rows: Array, direction: Array, numbers: Array | None
    ) -> None:
        """``direction`` is the leptons' (eta, phi), which keys the draws if ``numbers`` is None."""
        self.coordinates = NETWORKS[info.architecture].COORDINATES
        self.end = self.coordinates.ROWS + PARAMETERS_PER_COMPONENT * info.shape.components
        self.rows = torch.as_tensor(rows)
        if numbers is None:
            self.keys = draws.direction_keys(*torch.as_tensor(direction))
        else:
            self.keys = torch.as_tensor(numbers, device=self.rows.device)

    def has_axis(self, quantity: str) -> bool:
        """Whether a quantity runs along one of the coordinates."""
        return quantity in self.coordinates.AXES

    def map(self, function: Callable[..., Tensor], points: int, *per_event: Array) -> Tensor:
        """Join ``function(density, *per_event)`` over pieces; it uses ``points`` per event."""
        at_once = _DRAWS_AT_ONCE_ON_CPU if self.rows.is_cpu else _DRAWS_AT_ONCE_ON_GPU
        size = max(1, at_once // max(points, 1))
        others = (torch.as_tensor(x, device=self.rows.device) for x in per_event)
        pieces = zip(*(x.split(size, -1) for x in (self.rows, self.keys, *others)), strict=True)
        results = []
        with torch_threads(1), torch.no_grad():
            for rows, keys, *rest in pieces:
                context, raw = rows[: self.end].double().tensor_split([self.coordinates.ROWS])
                density = Density(Mixture.from_raw(raw), self.coordinates(*context), keys)
                results.append(function(density, *rest))
            return torch.cat(results, -1)

    def estimate(self, estimator: str, seed: int, draws: int, max_iterations: int) -> Tensor:
        """Return the rows that ``Network.answers`` would, for an estimator that it lacks."""
        if estimator == "lbfgs":
            point = self.map(lambda density: density.mode(max_iterations), 2)
        else:
            count = draws if estimator == "empirical" else 1
            point = self.map(lambda density: density.best_draw(count, seed), count)
        if len(self.rows) == self.end:
            return point.float()
        radius = self.map(lambda density, at: density.radius(at, seed + 1), _RADIUS_DRAWS, point)
        return torch.cat((point.float(), radius.float().unsqueeze(0), self.rows[self.end :]))
