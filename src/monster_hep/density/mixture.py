"""A mixture of K Gaussians in D dimensions for each of N events."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, Self

from monster_hep.arrays import Numbers, namespace
from monster_hep.density.functions import log_softmax, log_sum_exp, softplus, special

_MIN_WIDTH = 0.01
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_BISECTIONS = 28


def pick(candidates: Numbers, chosen: Numbers) -> Numbers:
    """Of points (D, S, N), return the one that is chosen (N,) for each event."""
    xp = namespace(candidates)
    if hasattr(candidates, "gather"):  # the exporter cannot trace take_along_axis
        return candidates.gather(1, chosen.expand(len(candidates), 1, -1))[:, 0]
    return xp.take_along_axis(candidates, chosen[None, None], 1)[:, 0]


def _below(row: int) -> slice:
    """Where a row of L has its entries left of the diagonal."""
    return slice(row * (row - 1) // 2, row * (row + 1) // 2)


def _fill_factor(zeros: Numbers, diagonal: Numbers, below: Numbers) -> None:
    for i, row in enumerate(zeros):
        row[:i], row[i] = below[_below(i)], diagonal[i]


@dataclass(frozen=True)
class Mixture:
    """p(y) = sum_k w_k N(y | mean_k, L_k L_k^T), with L_k lower triangular.

    Attributes:
        log_weight: ln w, (K, N).
        mean: (D, K, N).
        diagonal: Of L, (D, K, N).
        below: The rest of L row by row: L_10, L_20, L_21 and so on, (D (D - 1) / 2, K, N).
    """

    log_weight: Numbers
    mean: Numbers
    diagonal: Numbers
    below: Numbers

    @staticmethod
    def parameters(dimensions: int) -> int:
        """How many numbers describe a component."""
        return (dimensions + 1) * (dimensions + 2) // 2

    @classmethod
    def from_raw(cls, raw: Numbers, dimensions: int) -> Self:
        """Build from a network's outputs: K logits, means, then the factors' entries."""
        each = cls.parameters(dimensions)
        rows = raw.reshape(each, raw.shape[0] // each, raw.shape[1])
        middle, end = 1 + dimensions, 1 + 2 * dimensions
        width = softplus(rows[middle:end]) + _MIN_WIDTH
        return cls(log_softmax(rows[0]), rows[1:middle], width, rows[end:])

    @property
    def xp(self) -> Any:
        """The module that works on its arrays."""
        return namespace(self.mean)

    @property
    def weight(self) -> Numbers:
        """w, (K, N)."""
        return self.xp.exp(self.log_weight)

    def cholesky(self) -> Numbers:
        """Return L, (D, D, K, N)."""
        factor = self.xp.stack([self.xp.zeros_like(self.mean)] * len(self.mean))
        _fill_factor(factor, self.diagonal, self.below)
        return factor

    def select(self, events: Numbers) -> Self:
        """Return the mixtures of some events."""
        parts = (self.log_weight, self.mean, self.diagonal, self.below, self._log_height)
        *own, height = (self.xp.take(part, events, axis=part.ndim - 1) for part in parts)
        selected = type(self)(*own)
        vars(selected)["_log_height"] = height
        return selected

    def _log_heights(self, dimensions: int) -> Numbers:
        log_volume = self.xp.log(self.diagonal[:dimensions]).sum(0)
        return self.log_weight - log_volume - dimensions * _LOG_ROOT_TWO_PI

    @cached_property
    def _log_height(self) -> Numbers:
        return self._log_heights(len(self.mean))

    def _whitened(self, y: Numbers) -> list[Numbers]:
        """Solve L z = y - mean for each component: D of (..., K, N)."""
        z: list[Numbers] = []
        below = list(self.below)
        for i, (value, mean, diagonal) in enumerate(zip(y, self.mean, self.diagonal, strict=False)):
            residual = value[..., None, :] - mean
            for entry, earlier in zip(below[_below(i)], z, strict=True):
                residual = residual - entry * earlier
            z.append(residual / diagonal)
        return z

    def _log_terms(self, z: list[Numbers]) -> Numbers:
        height = self._log_height if len(z) == len(self.mean) else self._log_heights(len(z))
        return height - 0.5 * sum((x * x for x in z[1:]), z[0] * z[0])

    def log_prob(self, y: Numbers) -> Numbers:
        """Return ln p at points (D, ..., N). With fewer rows, it is the leading ones' marginal."""
        return self.log_probs(y, (len(y),))[0]

    def log_probs(self, y: Numbers, dimensions: tuple[int, ...]) -> list[Numbers]:
        """Return ``log_prob`` of several numbers of the leading coordinates."""
        z = self._whitened(y)
        return [log_sum_exp(self._log_terms(z[:count]), -2) for count in dimensions]

    def log_prob_and_gradient(self, y: Numbers) -> tuple[Numbers, Numbers]:
        """Return ln p and its gradient at points (D, N)."""
        xp, g = self.xp, self._whitened(y)
        terms = self._log_terms(g)
        highest = xp.max(terms, axis=0)
        shares = xp.exp((terms - highest).clip(min=-50.0))  # denormal numbers are slow
        total = shares.sum(0)
        for i in reversed(range(len(g))):  # solves L^T g = z in place
            g[i] = g[i] / self.diagonal[i]
            for j, entry in enumerate(self.below[_below(i)]):
                g[j] = g[j] - entry * g[i]
        return xp.log(total) + highest, xp.stack([(x * shares).sum(0) for x in g]) / -total

    def heaviest_mean(self) -> Numbers:
        """Return the mean of the most probable component, (D, N)."""
        return pick(self.mean, self.log_weight.argmax(0))

    def sample(self, uniform: Numbers, normal: Numbers) -> Numbers:
        """Turn uniform numbers (S, N) and normal ones (D, S, N) into draws. Either N may be 1."""
        xp, (components, events) = self.xp, self.log_weight.shape
        edges = xp.stack(list(accumulate(self.weight)))[:-1, None]  # faster than NumPy's cumsum
        component = (uniform > edges).sum(0, dtype=xp.uint8)
        places = xp.astype(component, xp.int64) * events + xp.arange(events, device=edges.device)

        def chosen(part: Numbers) -> Numbers:
            return part.reshape(components * events).take(places)

        rows = []
        for i, z in enumerate(normal):
            rows.append(chosen(self.mean[i]) + chosen(self.diagonal[i]) * z)
            for entry, earlier in zip(self.below[_below(i)], normal, strict=False):
                rows[i] += chosen(entry) * earlier
        return xp.stack(rows)

    def stratified(self, normal: Sequence[Numbers]) -> tuple[Numbers, Numbers]:
        """Put a set of ``draws.strata`` on each component, from the heaviest down.

        Returns the points (D, N, S) and the weights of their components (N, K), in that order.
        """
        xp, (size, components, events) = self.xp, self.mean.shape
        places = xp.argsort(-self.log_weight, axis=0) * events
        places = (places + xp.arange(events, device=places.device)).reshape(-1)

        log_weight, mean, diagonal, below = (
            xp.take(part.reshape(len(part), components * events), places, axis=1)
            for part in (self.log_weight[None], self.mean, self.diagonal, self.below)
        )
        maps = xp.zeros((size, 1 + size, len(places)), dtype=mean.dtype, device=mean.device)
        maps[:, 0] = mean
        _fill_factor(maps[:, 1:], diagonal, below)
        maps = maps.reshape(size, 1 + size, components, events)
        edges = [0, *accumulate(each.shape[1] for each in normal)]
        y = xp.empty((size, events, edges[-1]), dtype=maps.dtype, device=maps.device)
        for rank, z in enumerate(normal):
            # A product for each coordinate is small enough that BLAS starts no threads.
            xp.matmul(maps[:, :, rank].mT, z, out=y[..., edges[rank] : edges[rank + 1]])
        return y, xp.exp(log_weight).reshape(components, events).T

    def _width(self, axis: int) -> Numbers:
        return self.xp.sqrt(self.diagonal[axis] ** 2 + (self.below[_below(axis)] ** 2).sum(0))

    def marginal(self, axis: int, values: Numbers) -> Numbers:
        """Return the density of one coordinate at values (..., N)."""
        width = self._width(axis)
        z = (values[..., None, :] - self.mean[axis]) / width
        terms = self.xp.exp(self.log_weight - 0.5 * z * z) / width
        return terms.sum(-2) / math.sqrt(2 * math.pi)

    def quantile(self, axis: int, probability: Numbers) -> Numbers:
        """Return quantiles (Q, N) of one coordinate, by bisection of its closed-form CDF."""
        xp, mean, width, weight = self.xp, self.mean[axis], self._width(axis), self.weight
        # A mixture's quantile lies between the least and the greatest of its components'.
        own = mean + width * special(mean).ndtri(probability)[:, None, None]
        low, high = xp.min(own, axis=1), xp.max(own, axis=1)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            shares = special(mean).ndtr((middle[:, None] - mean) / width)
            under = (weight * shares).sum(1) < probability[:, None]
            low, high = xp.where(under, middle, low), xp.where(under, high, middle)
        return (low + high) / 2
