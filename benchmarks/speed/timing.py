"""Timing things against each other."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    """One line of the table: a rate, and its ratio to a yardstick timed beside it."""

    what: str
    events_per_second: float
    ratio: float
    meaning: str
    plain: float | None = None
    """The rate of the plain network beside it, if that is its yardstick."""


def race(*works: Callable[[], object], seconds: float = 1.5, rounds: int = 3) -> list[float]:
    """Return each work's median time. They take turns, so that a slow spell hits them all."""
    times: list[list[float]] = [[] for _ in works]
    for work in works:
        work()
    for _ in range(rounds):
        for work, taken in zip(works, times, strict=True):
            end = time.perf_counter() + seconds / rounds / len(works)
            while True:
                start = time.perf_counter()
                work()
                taken.append(time.perf_counter() - start)
                if time.perf_counter() > end:
                    break
    return [statistics.median(taken) for taken in times]
