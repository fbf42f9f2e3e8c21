"""Weighted statistics with Poisson-bootstrap errors. Weights may be negative."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from monster_hep.arrays import Array

_ROWS_AT_ONCE = 128
_REACH = 4.0
"""Times the root of the summed squared weights: eight standard errors of a median."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A statistic, NaN where it is undefined, with its value in each resampling of the events."""

    value: float
    replicas: Array = field(repr=False)

    @property
    def error(self) -> float:
        """The statistical error: the spread of the replicas."""
        defined = self.replicas[np.isfinite(self.replicas)]
        return float(defined.std(ddof=1)) if len(defined) > 1 else math.nan

    def apply(self, function: Callable[..., Any], *others: "Estimate") -> "Estimate":
        """A function of estimates from one ``Bootstrap``, whose correlation its error respects."""
        terms = (self, *others)
        with np.errstate(invalid="ignore", divide="ignore"):
            value = function(*(np.float64(term.value) for term in terms))
            return Estimate(float(value), function(*(term.replicas for term in terms)))

    def __format__(self, spec: str) -> str:
        return "-" if math.isnan(self.value) else f"{self.value:{spec}} ± {self.error:{spec}}"


class Bootstrap:
    """One set of resamplings of weighted events, shared by every statistic taken from it."""

    def __init__(self, weight: Array, *, replicas: int = 200, seed: int = 0) -> None:
        generator = np.random.default_rng(seed)
        self._weight = np.asarray(weight, np.float64)
        counts = np.ones((1 + replicas, len(weight)), np.uint8)  # row 0 is the sample itself
        for row in counts[1:]:
            row[:] = generator.poisson(size=len(weight))
        self._counts = counts.T.copy()

    def mean(self, values: Array, where: Array | None = None) -> Estimate:
        """The mean over the events in ``where``; NaN values are left out."""
        rows = _rows(values, where)
        total, summed = self._sums(rows, np.ones(len(rows)), values[rows])
        return _estimate(summed / np.where(total > 0, total, np.nan))

    def rms(self, values: Array, where: Array | None = None) -> Estimate:
        """The root of the mean square."""
        return self.mean(values**2, where).apply(np.sqrt)

    def std(self, values: Array, where: Array | None = None) -> Estimate:
        """The standard deviation."""
        return self.mean(values**2, where).apply(
            lambda square, mean: np.sqrt(square - mean**2), self.mean(values, where)
        )

    def quantile(self, values: Array, level: float, where: Array | None = None) -> Estimate:
        """The smallest value at which the summed weight reaches ``level`` of the total."""
        rows = _rows(values, where)
        rows = rows[np.argsort(values[rows])]
        weight = self._weight[rows]
        if not weight.sum() > 0:
            return _estimate(np.full(self._counts.shape[1], np.nan))
        # No resampling moves a quantile out of this window, so only there is the order needed.
        share, reach = np.cumsum(weight) / weight.sum(), _REACH * math.sqrt(weight @ weight)
        start = int(np.argmax(share >= level - reach / weight.sum()))
        stop = (
            len(rows)
            + 1
            - int(np.argmax(np.append(0, share)[::-1] <= level + reach / weight.sum()))
        )
        total, before = self._sums(rows, np.ones(len(rows)), np.arange(len(rows)) < start)
        window = rows[start:stop]
        summed = before + np.cumsum(self._weight[window, None] * self._counts[window], axis=0)
        found = values[window][np.argmax(summed >= level * total, axis=0)]
        return _estimate(np.where(total > 0, found, np.nan))

    def half_width(self, values: Array, where: Array | None = None) -> Estimate:
        """Half the central 68% range: a resolution that tails do not dominate."""
        return self.quantile(values, 0.84, where).apply(
            lambda high, low: (high - low) / 2, self.quantile(values, 0.16, where)
        )

    def _sums(self, rows: Array, *values: Array) -> Array:
        """The weighted sum of each of some values at some rows, in every resampling."""
        weighted, sums = self._weight[rows] * values, np.zeros((len(values), self._counts.shape[1]))
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            at = slice(start, start + _ROWS_AT_ONCE)
            sums += weighted[:, at] @ self._counts[rows[at]].astype(np.float64)
        return sums


def _estimate(results: Array) -> Estimate:
    return Estimate(float(results[0]), results[1:].astype(np.float64))


Figures = dict[str, Estimate]
Series = dict[str, list[Estimate]]


def bins_of(values: Array, edges: Sequence[float]) -> list[Array]:
    """Which values lie in each bin."""
    return [(values >= low) & (values < high) for low, high in pairwise(edges)]


def _rows(values: Array, where: Array | None) -> Array:
    defined = ~np.isnan(values)
    return np.flatnonzero(defined if where is None else defined & where)
