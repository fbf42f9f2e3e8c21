"""The quantiles and the density of one quantity, from weighted points."""

import math
from collections.abc import Sequence
from itertools import accumulate

from monster_hep.arrays import Numbers, namespace
from monster_hep.density.functions import ordered, special

_WEIGHT_BITS, _BOUND = 255, 1e18
_SMOOTHING = 0.15
"""A quantile is the mean of those within so many standard deviations, which steadies it."""
_GRID_AT_ONCE = 16


def _window(level: float) -> tuple[float, float]:
    """The levels whose quantiles are averaged, placed so that a Gaussian's mean is unbiased."""
    normal = special(level)
    centre = normal.ndtri(min(max(level, 1e-6), 1 - 1e-6)) * (1 + _SMOOTHING**2 / 3)
    return float(normal.ndtr(centre - _SMOOTHING)), float(normal.ndtr(centre + _SMOOTHING))


class WeightedPoints:
    """Values (N, S) of float32, in K runs of given sizes that have the weights (N, K)."""

    def __init__(self, values: Numbers, weights: Numbers, sizes: Sequence[int]) -> None:
        self.xp = xp = namespace(values)
        counts = xp.asarray(sizes, device=values.device)
        each = weights / counts
        each = xp.astype(each * (_WEIGHT_BITS / xp.max(each, axis=1))[:, None] + 0.5, xp.int32)
        bound = xp.asarray(_BOUND, dtype=values.dtype, device=values.device)
        values = xp.fmin(xp.fmax(values, -bound), bound)  # one wild point must not spoil the sums
        # A weight rides in its value's last byte: a plain sort is far faster than an indirect one.
        packed = (values.view(xp.int32) & ~_WEIGHT_BITS) | xp.repeat(each, counts, axis=1)
        self.values = ordered(packed.view(xp.float32))
        self._weights = self.values.view(xp.int32) & _WEIGHT_BITS

    def quantiles(self, levels: Sequence[float]) -> Numbers:
        """Return (levels, N) for rising levels."""
        xp, rows = self.xp, []
        under = xp.astype(xp.cumsum(self._weights, 1, dtype=xp.int32), xp.float32)
        total = under[:, -1:]
        for low, high in map(_window, levels):
            covered = ((under - low * total) / ((high - low) * total)).clip(0.0, 1.0)
            covered[:, -1] = 1
            steps = xp.einsum("ns,ns->n", self.values[:, 1:], covered[:, 1:] - covered[:, :-1])
            rows.append(steps + self.values[:, 0] * covered[:, 0])
        return xp.stack(list(accumulate(rows, xp.maximum)))  # whatever the rounding

    def density(self, grid: Numbers) -> Numbers:
        """Return a kernel estimate (G, N) at values (G, 1), at half Silverman's width."""
        xp, (low, high) = self.xp, self.quantiles([0.25, 0.75])
        width = (0.33 * self.values.shape[1] ** -0.2 * (high - low))[:, None]
        scaled, places = self.values / width, xp.astype(grid[:, None] / width, xp.float32)
        weights, sums = xp.astype(self._weights, xp.float32), []
        for start in range(0, max(len(grid), 1), _GRID_AT_ONCE):
            squares = ((places[start:][:_GRID_AT_ONCE] - scaled) ** 2).clip(max=100.0)
            sums.append(xp.einsum("gns,ns->gn", xp.exp(-0.5 * squares), weights))
        return xp.concat(sums) / (weights.sum(1) * width[:, 0] * math.sqrt(2 * math.pi))
