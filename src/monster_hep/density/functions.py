"""The functions that the array API lacks."""

from importlib import import_module
from typing import Any

import numpy as np

from monster_hep.arrays import Numbers, namespace


def special(like: Numbers) -> Any:
    """The module with ``ndtr`` and ``ndtri`` for some array."""
    return import_module("scipy.special" if namespace(like) is np else "torch.special")


def softplus(x: Numbers) -> Numbers:
    """ln(1 + e^x)."""
    if namespace(x) is not np:
        return import_module("torch.nn.functional").softplus(x)
    return np.maximum(x, 0) + np.log(1 + np.exp(-abs(x)))


def log_sum_exp(x: Numbers, axis: int) -> Numbers:
    """ln of the sum of e^x along an axis."""
    if namespace(x) is not np:
        return x.logsumexp(axis)
    highest = x.max(axis, keepdims=True)
    return np.log(np.exp(x - highest).sum(axis)) + highest.squeeze(axis)


def log_softmax(x: Numbers) -> Numbers:
    """The logarithms of weights along the first axis, scaled so that those sum to one."""
    return x - log_sum_exp(x, 0) if namespace(x) is np else x.log_softmax(0)


def ordered(x: Numbers) -> Numbers:
    """Sort along the last axis."""
    if namespace(x) is not np:
        return x.sort().values
    rows = x.copy()
    rows.sort()
    return rows
