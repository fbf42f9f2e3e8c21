"""Telling a wrong input from a wild event: the first is judged from a sample, never one event."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from monster_hep.arrays import Array, Positions
from monster_hep.errors import InputError
from monster_hep.events.flat import Events
from monster_hep.physics.kinematics import MAX_PT

FEWEST_WITNESSES = 3
_PROBES = np.sort(np.arange(24) * (5**0.5 - 1) / 2 % 1)  # uneven, so that no pattern can alias
_HIGHEST = {"met_resolution": 100.0}
# A tenth of MET may lie below 7 GeV, and so look right in MeV; nothing in GeV looks right as MeV.
_SHARES = {"high": 0.5, "low": 0.9}

Evidence = Counter[tuple[str, ...]]
"""By input, how many of its values were "seen", and how many were too "high" and too "low"."""


@lru_cache(maxsize=64)
def probed(length: int) -> Positions:
    """The places that stand for a sample."""
    return slice(0, length) if length < 4 * len(_PROBES) else (_PROBES * length).astype(int)


def weigh(sizes: Mapping[str, Array]) -> Evidence:
    """Probe some inputs, each given in GeV with at most one value per event."""
    evidence = Evidence()
    for name, values in sizes.items():
        probes = [x for x in values[probed(len(values))].tolist() if x > 0]
        highest = _HIGHEST.get(name, MAX_PT)
        evidence[name, "seen"] = len(probes)
        if probes and not 1 <= min(probes) <= max(probes) <= highest:
            evidence[name, "high"] = sum(highest < x < 1000 * MAX_PT for x in probes)
            evidence[name, "low"] = sum(x < 1 for x in probes)
    return evidence


def refuse_implausible(evidence: Evidence, units: str, fix: str = "pass units='{}'") -> None:
    """Raise if most values of an input are a thousand times off, or are a variance."""
    wrong = {
        name: side
        for (name, side, *_), count in evidence.items()
        if side in _SHARES
        and count >= max(FEWEST_WITNESSES, _SHARES[side] * evidence[name, "seen"])
    }
    if wrong.keys() == {"met_resolution"}:
        raise InputError(
            f"met_resolution is too {wrong['met_resolution']} in most events: give a component's "
            f"standard deviation in {units}, or give variances as met_covariance"
        )
    if wrong:
        wrong.pop("met_resolution", None)
        actual, size = (
            ("MeV", "above 7 TeV") if "high" in wrong.values() else ("GeV", "below 1 GeV")
        )
        names = " and ".join(wrong)
        if not wrong.keys() >= {"lepton", "met"}:
            fix = f"give the lepton, jets and MET in one unit, and for {{0}} {fix.format('{0}')}"
        raise InputError(
            f"read as {units}, the pt of {names} is {size} in most events, so the unit there is "
            f"{actual}: {fix.format(actual)}"
        )


def check_sample(events: Events, units: str) -> None:
    """Judge the inputs of events that all have their leptons and MET."""
    if len(events) >= FEWEST_WITNESSES:
        columns, some = events.columns, probed(len(events))
        sizes = {"lepton": columns["lepton_pt"], "met": columns["met_pt"]}
        if events.jets:
            sizes["jets"] = events.jets["pt"][events.starts[some][events.counts[some] > 0]]
        if "met_resolution" in columns:
            sizes["met_resolution"] = columns["met_resolution"]
        if len(evidence := weigh(sizes)) > len(sizes):  # else nothing is out of range
            refuse_implausible(evidence, units)
