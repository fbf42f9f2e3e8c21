"""The posterior of N events: a mixture together with its coordinates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from monster_hep.arrays import Array
from monster_hep.model.info import ModelInfo
from monster_hep.nn import draws, lbfgs
from monster_hep.nn.base import with_masses
from monster_hep.nn.build import network_class
from monster_hep.nn.coordinates import Coordinates, cartesian
from monster_hep.nn.mixture import Mixture, pick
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

    def log_prob(self, vectors: Tensor) -> Tensor:
        """Return the log density, in (px, py, eta) of each vector, at vector rows."""
        y, log_jacobian = self.coordinates.encode(vectors)
        return self.mixture.log_prob(y) + log_jacobian

    def draw(self, count: int, seed: int) -> Tensor:
        """Return draws in the mixture's coordinates, (D, count, N)."""
        each = self.coordinates.DIMENSIONS + 1
        return self.mixture.sample(draws.uniform(self.keys, seed, count, each))

    def sample(self, count: int, seed: int) -> Tensor:
        """Return draws of the vector rows, (rows, count, N)."""
        return self.coordinates.decode(self.draw(count, seed))

    def best_draw(self, count: int, seed: int) -> Tensor:
        """Return the vector rows of the draw where the mixture is highest."""
        y = self.draw(count, seed)
        return self.coordinates.decode(pick(y, self.mixture.log_prob(y).argmax(0)))

    def mode(self, max_iterations: int) -> Tensor:
        """Return the vector rows of the highest peak that L-BFGS finds from the K means."""
        _, components, events = shape = self.mixture.mean.shape

        def objective(y: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
            value, gradient = self.mixture.select(starts % events).log_prob_and_gradient(y)
            return -value, -gradient

        peaks, values = lbfgs.minimise(objective, self.mixture.mean.flatten(1), max_iterations)
        best = values.reshape(components, events).argmin(0)
        return self.coordinates.decode(pick(peaks.reshape(shape), best))

    def radius(self, point: Tensor, seed: int) -> Tensor:
        """Return the |dp| from the first vector of ``point`` that holds 68% of the posterior."""
        miss = cartesian(self.sample(_RADIUS_DRAWS, seed)) - cartesian(point).unsqueeze(1)
        return miss.square().sum(0).kthvalue(_RADIUS_RANK, 0).values.sqrt()


class Densities:
    """A network's posterior rows, worked through in pieces that stay in cache."""

    def __init__(
        self,
        info: ModelInfo,
        rows: Array | Tensor,
        direction: Sequence[Array | Tensor],
        numbers: Array | None,
    ) -> None:
        """The leptons' ``direction``, (eta, phi), keys the draws with the event's number."""
        self.signature, self.coordinates = info.signature, network_class(info).COORDINATES
        per_component = Mixture.parameters(self.coordinates.DIMENSIONS)
        self.end = self.coordinates.ROWS + per_component * info.shape["components"]
        self.rows = torch.as_tensor(rows)
        eta, phi = map(torch.as_tensor, direction)
        given = None if numbers is None else torch.as_tensor(numbers, device=self.rows.device)
        with torch_threads(1):
            self.keys = draws.event_keys(given, eta, phi, trusted=info.trusts_event_numbers)

    def map(
        self, function: Callable[..., Tensor], points: int, *per_event: Array | Tensor
    ) -> Tensor:
        """Join ``function(density, *per_event)`` over pieces; it uses ``points`` per event."""
        at_once = _DRAWS_AT_ONCE_ON_CPU if self.rows.is_cpu else _DRAWS_AT_ONCE_ON_GPU
        size = max(1, at_once // max(points, 1))
        others = [torch.as_tensor(x, device=self.rows.device) for x in per_event]
        result = None
        with torch_threads(1), torch.no_grad():
            for start in range(0, max(len(self.keys), 1), size):
                at = slice(start, start + size)
                context, raw = self.rows[: self.end, at].tensor_split([self.coordinates.ROWS])
                mixture = Mixture.from_raw(raw, self.coordinates.DIMENSIONS).double()
                density = Density(mixture, self.coordinates(*context.double()), self.keys[at])
                piece = function(density, *(x[..., at] for x in others))
                # Small pieces kept between large temporaries would fragment the heap.
                if result is None:
                    result = piece.new_empty((*piece.shape[:-1], len(self.keys)))
                result[..., at] = piece
        assert result is not None
        return result

    def estimate(self, estimator: str, seed: int, draws: int, max_iterations: int) -> Tensor:
        """Return the rows that ``Network.answers`` would, for an estimator that it lacks."""
        if estimator == "lbfgs":
            point = self.map(lambda density: density.mode(max_iterations), 2)
        else:
            count = draws if estimator == "empirical" else 1
            point = self.map(lambda density: density.best_draw(count, seed), count)
        radii = [
            self.map(lambda density, at: density.radius(at, seed + 1), _RADIUS_DRAWS, point)[None]
            for _ in self.signature.named("radius")
        ]
        with torch_threads(1):
            point = with_masses(self.signature, point)
        return torch.cat((point, *radii, self.rows[self.end :])).float()
