"""Timing things against each other."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Row(NamedTuple):
    """One line of the table: a rate, and its ratio to a yardstick timed beside it."""

    what: str
    events_per_second: float
    ratio: float
    meaning: str
    plain: float | None = None
    """The rate of the plain network beside it, if that is its yardstick."""


def _turn(work: Callable[[], object], seconds: float) -> float:
    taken, end = [], time.perf_counter() + seconds
    while not taken or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        taken.append(time.perf_counter() - start)
    return float(np.median(taken))


def race(*works: Callable[[], object], seconds: float = 2, rounds: int = 9) -> list[float]:
    """Return each work's time. They take turns, so that a slow spell hits them all.

    A shared machine's pace can halve and recover within seconds, so each time is the median over
    the rounds of its share in a round, at the median round's pace.
    """
    for work in works:
        work()
    each = seconds / rounds / len(works)
    times = np.array([[_turn(work, each) for work in works] for _ in range(rounds)])
    pace = times.sum(1, keepdims=True)
    return list(np.median(times / pace, 0) * np.median(pace))
