"""The posterior of N events: a mixture together with its coordinates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from monster_hep.arrays import Numbers, namespace
from monster_hep.density import draws, lbfgs
from monster_hep.density.coordinates import Coordinates, cartesian
from monster_hep.density.functions import ordered, special
from monster_hep.density.mixture import Mixture, pick
from monster_hep.density.networks import coordinates_of
from monster_hep.events.flat import with_masses
from monster_hep.model.info import ModelInfo

_RADIUS_POINTS, _RADIUS_VERSIONS = 29, 256
"""So many even draws give a radius as well as 99 random ones; one version alone would bias it."""
_RADIUS_RANK = 0.68 * (_RADIUS_POINTS + 1) - 1
_FORMAT_1_DRAWS, _FORMAT_1_RANK = 99, 67
_POINTS_AT_ONCE_ON_CPU, _POINTS_AT_ONCE_ON_GPU = 2**15, 2**22


@dataclass(frozen=True)
class Density:
    """The mixtures and coordinates of N events, and the keys of their random draws."""

    mixture: Mixture
    coordinates: Coordinates
    keys: Numbers

    def log_prob(self, vectors: Numbers) -> Numbers:
        """Return the log density, in (px, py, eta) of each vector, at vector rows."""
        y, log_jacobian = self.coordinates.encode(vectors)
        return self.mixture.log_prob(y) + log_jacobian

    def draw(self, count: int, seed: int) -> Numbers:
        """Return random draws in the mixture's coordinates, (D, count, N)."""
        uniform = draws.uniform(self.keys, seed, count, self.coordinates.DIMENSIONS + 1)
        normal = special(uniform).ndtri(uniform[1:])
        return self.mixture.sample(
            uniform[0], self.mixture.xp.astype(normal, self.mixture.mean.dtype)
        )

    def cover(self, count: int, versions: int) -> Numbers:
        """Return points that are spread like draws, but evenly, (D, count, N)."""
        xp, even = self.mixture.xp, draws.even(count, self.coordinates.DIMENSIONS, versions)
        even = xp.asarray(even, device=self.keys.device)
        even = xp.take(even, draws.scramble(self.keys) % versions, axis=2)
        return self.mixture.sample(even[0], even[1:])

    def sample(self, count: int, seed: int) -> Numbers:
        """Return draws of the vector rows, (rows, count, N)."""
        return self.coordinates.decode(self.draw(count, seed))

    def best_draw(self, count: int, seed: int) -> Numbers:
        """Return the vector rows of the draw where the mixture is highest."""
        y = self.draw(count, seed)
        best = y[:, 0] if count == 1 else pick(y, self.mixture.log_prob(y).argmax(0))
        return self.coordinates.decode(best)

    def mode(self, max_iterations: int) -> Numbers:
        """Return the vector rows of the highest peak that L-BFGS finds from the K means."""
        mixture = self.mixture
        size, components, events = shape = mixture.mean.shape

        def objective(y: Numbers, starts: Numbers) -> tuple[Numbers, Numbers]:
            value, gradient = mixture.select(starts % events).log_prob_and_gradient(y)
            return -value, -gradient

        factor = mixture.cholesky().reshape(size, size, components * events)
        covariance = (factor[:, None] * factor).sum(2)
        starts = mixture.mean.reshape(size, components * events)
        peaks, values = lbfgs.minimise(objective, starts, covariance, components, max_iterations)
        best = values.reshape(components, events).argmin(0)
        return self.coordinates.decode(pick(peaks.reshape(shape), best))

    def radius(self, point: Numbers, y: Numbers, rank: float) -> Numbers:
        """Return the |dp| from the first vector of ``point`` to the draw of some rank, from 0."""
        pairs = zip(self.coordinates.first_momentum(y), cartesian(point), strict=True)
        px, py, pz = (many - one for many, one in pairs)
        squares = ordered((px * px + py * py + pz * pz).T).T
        low, high = self.mixture.xp.sqrt(squares[int(rank) :][:2])
        return low + rank % 1 * (high - low)


class Densities:
    """A network's posterior rows, worked through in pieces that stay in cache."""

    def __init__(
        self, info: ModelInfo, rows: Numbers, direction: Sequence[Numbers], numbers: Numbers | None
    ) -> None:
        """The leptons' ``direction``, (eta, phi), keys the draws with the event's number."""
        self.signature, self.coordinates = info.signature, coordinates_of(info)
        per_component = Mixture.parameters(self.coordinates.DIMENSIONS)
        self.components: int = info.shape["components"]
        self.end = self.coordinates.ROWS + per_component * self.components
        self.rows, self.xp, (eta, phi) = rows, namespace(rows), direction
        self._is_format_1 = info.trusts_event_numbers
        self.keys = draws.event_keys(numbers, eta, phi, trusted=self._is_format_1)

    @np.errstate(all="ignore")
    def map(
        self,
        function: Callable[..., Numbers],
        points: int,
        *per_event: Numbers,
        double: bool = False,
    ) -> Numbers:
        """Join ``function(density, *per_event)`` over pieces; it uses ``points`` per event."""
        xp, device, result = self.xp, self.rows.device, None
        at_once = _POINTS_AT_ONCE_ON_CPU if str(device) == "cpu" else _POINTS_AT_ONCE_ON_GPU
        size, context = max(1, at_once // max(points, 1)), self.coordinates.ROWS
        for start in range(0, max(len(self.keys), 1), size):
            at = slice(start, start + size)
            rows = xp.astype(self.rows[: self.end, at], xp.float64 if double else xp.float32)
            mixture = Mixture.from_raw(rows[context:], self.coordinates.DIMENSIONS)
            density = Density(mixture, self.coordinates(*rows[:context]), self.keys[at])
            piece = function(density, *(x[..., at] for x in per_event))
            # Small pieces kept between large temporaries would fragment the heap.
            if result is None:
                shape = (*piece.shape[:-1], len(self.keys))
                result = xp.empty(shape, dtype=piece.dtype, device=device)
            result[..., at] = piece
        return result

    def estimate(self, estimator: str, seed: int, draws: int, max_iterations: int) -> Numbers:
        """Return the rows that ``Network.answers`` would, for an estimator that it lacks."""
        xp, count = self.xp, draws if estimator == "empirical" else 1

        def radius(density: Density, point: Numbers) -> Numbers:
            if self._is_format_1:  # whose stored answers stay as they were
                y = density.draw(_FORMAT_1_DRAWS, seed + 1)
                return density.radius(point, y, _FORMAT_1_RANK)
            y = density.cover(_RADIUS_POINTS, _RADIUS_VERSIONS)
            return density.radius(point, y, _RADIUS_RANK)

        def answer(density: Density) -> Numbers:
            is_mode = estimator == "lbfgs"
            point = density.mode(max_iterations) if is_mode else density.best_draw(count, seed)
            radii = [radius(density, point)[None] for _ in self.signature.named("radius")]
            return xp.concat((with_masses(self.signature, point), *radii))

        points = self.components * 2 if estimator == "lbfgs" else max(count, _RADIUS_POINTS)
        return xp.concat((self.map(answer, points), self.rows[self.end :]))
