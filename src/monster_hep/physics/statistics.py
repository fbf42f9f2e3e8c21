"""Statistics that training and evaluation share."""

import numpy as np

from monster_hep.arrays import Array


def sorted_quantile(ordered: Array, level: float, weight: Array) -> float:
    """Return the least of rising values at which the summed weight reaches ``level`` of all."""
    cumulative = np.cumsum(weight)
    return float(ordered[np.argmax(cumulative >= level * cumulative[-1])])


def weighted_quantile(values: Array, level: float, weight: Array) -> float:
    """As ``sorted_quantile``, for values in any order. Weights may be negative."""
    order = np.argsort(values)
    return sorted_quantile(values[order], level, weight[order])
