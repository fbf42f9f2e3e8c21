"""Answering a variation: the events that it leaves untouched keep their nominal answers."""

from dataclasses import replace

import numpy as np

from monster_hep.arrays import Array, Mask
from monster_hep.events.flat import Events, FlatResult, Status
from monster_hep.inference.method import Method


def counterparts(nominal: Events, varied: Events) -> Array | None:
    """For each varied event, the nominal one of its number or else any; None if rows line up."""
    if nominal.numbers is None or varied.numbers is None:
        return None if len(nominal) == len(varied) else np.arange(len(varied)) % len(nominal)
    if np.array_equal(nominal.numbers, varied.numbers):
        return None
    order = np.argsort(nominal.numbers)
    return order[np.searchsorted(nominal.numbers, varied.numbers, sorter=order) % len(order)]


def _untouched(nominal: Events, varied: Events, *, jets: bool) -> Mask:
    """Whether each event has the very same inputs in both."""
    alike = (nominal.constants, nominal.columns.keys()) == (varied.constants, varied.columns.keys())
    if not alike or (nominal.numbers is None) != (varied.numbers is None):
        return np.zeros(len(varied), bool)
    same: Mask = (nominal.status == 0) & (varied.status == 0) & (nominal.numbers == varied.numbers)
    for name, values in varied.columns.items():
        if values is not nominal.columns[name]:
            same &= values == nominal.columns[name]
    if not jets or not same.any():
        return same
    if not np.array_equal(nominal.counts, varied.counts):
        same &= nominal.counts == varied.counts
        rows = np.flatnonzero(same)
        same[rows] = _untouched(nominal.read(rows), varied.read(rows), jets=True)
        return same
    for name, values in varied.jets.items():
        if values is not nominal.jets[name]:
            changed = np.flatnonzero(values != nominal.jets[name])
            same[np.searchsorted(varied.starts, changed, "right") - 1] = False
    return same


def solve_varied(method: Method, nominal: Events, known: FlatResult, varied: Events) -> FlatResult:
    """Answer ``varied``, given the answers to ``nominal``, whose rows are its counterparts."""
    same = _untouched(nominal, varied, jets=method.signature.jets)
    if not same.any():
        return method.solve(varied)
    if (same | (varied.status != 0) & (varied.status == nominal.status)).all():
        return known
    skipped = np.where(same, np.uint8(Status.NO_LEPTON), varied.status)
    new = method.solve(replace(varied, status=skipped))
    columns = {name: np.where(same, known.columns[name], x) for name, x in new.columns.items()}
    return FlatResult(columns, np.where(same, known.status, new.status), new.signature)
