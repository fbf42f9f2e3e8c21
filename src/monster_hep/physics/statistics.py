"""Statistics of weighted events."""

import numpy as np

from monster_hep.arrays import Array


def weighted_quantile(values: Array, level: float, weight: Array) -> float:
    """Return the least value at which the summed weights, of any sign, reach ``level`` of all."""
    order = np.argsort(values)
    cumulative = np.cumsum(weight[order])
    return float(values[order[np.argmax(cumulative >= level * cumulative[-1])]])
