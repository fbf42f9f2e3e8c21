"""Weighted statistics with Poisson-bootstrap errors. Weights may be negative."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from monster_hep.arrays import Array
from monster_hep.physics.statistics import sorted_quantile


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
        self._counts = np.ones((1 + replicas, len(weight)), np.uint8)  # row 0 is the sample itself
        for row in self._counts[1:]:
            row[:] = generator.poisson(size=len(weight))

    def mean(self, values: Array, where: Array | None = None) -> Estimate:
        """The mean over the events in ``where``; NaN values are left out."""
        rows = _rows(values, where)
        kept = values[rows].astype(np.float64)
        return self._resample(rows, lambda weight: weight @ kept / weight.sum())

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
        return self._resample(rows, partial(sorted_quantile, values[rows], level))

    def half_width(self, values: Array, where: Array | None = None) -> Estimate:
        """Half the central 68% range: a resolution that tails do not dominate."""
        return self.quantile(values, 0.84, where).apply(
            lambda high, low: (high - low) / 2, self.quantile(values, 0.16, where)
        )

    def _resample(self, rows: Array, statistic: Callable[[Array], Any]) -> Estimate:
        results = np.full(len(self._counts), np.nan)
        weight = self._weight[rows]
        for index, counts in enumerate(self._counts):
            resampled = weight * counts[rows]
            if resampled.sum() > 0:
                results[index] = statistic(resampled)
        return Estimate(float(results[0]), results[1:])


Figures = dict[str, Estimate]
Series = dict[str, list[Estimate]]


def bins_of(values: Array, edges: Sequence[float]) -> list[Array]:
    """Which values lie in each bin."""
    return [(values >= low) & (values < high) for low, high in pairwise(edges)]


def _rows(values: Array, where: Array | None) -> Array:
    defined = ~np.isnan(values)
    return np.flatnonzero(defined if where is None else defined & where)
