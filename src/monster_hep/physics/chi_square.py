"""The usual chi-square jet assignment, against which a model's choice of leptonic b is judged."""

from itertools import combinations

import numpy as np

from monster_hep.arrays import Array, Mask
from monster_hep.physics.kinematics import Momentum, mass_of

# Peak and width in GeV.
LEPTONIC_TOP = (170.0, 25.0)
HADRONIC_TOP = (170.0, 20.0)
HADRONIC_W = (80.4, 12.0)
UNTAGGED_B_PENALTY = 1e6  # so large that tagged jets always fill the two b places first


def choose_leptonic_b(lepton: Momentum, neutrino: Momentum, jets: Momentum, btag: Mask) -> Array:
    """The slot of the leptonic b in each event's best assignment, or -1 without jets.

    The jets are (slots, events), with zeros last. From four on, the hadronic top takes part too.
    """
    jet_count = np.count_nonzero(jets.pt, axis=0)
    chosen = np.full(len(jet_count), -1)
    for count in np.unique(jet_count[jet_count > 0]):
        rows = np.flatnonzero(jet_count == count)
        slots = [jets.take((slot, rows)).astype(float) for slot in range(count)]
        penalty = UNTAGGED_B_PENALTY * ~btag[:count, rows]
        tops = [mass_of(lepton.take(rows), neutrino.take(rows), jet) for jet in slots]
        cost = _pull(np.array(tops), *LEPTONIC_TOP) + penalty
        if count >= 4:
            cost += _best_hadronic_side(slots, penalty)
        chosen[rows] = cost.argmin(axis=0)
    return chosen


def _best_hadronic_side(jets: list[Momentum], penalty: Array) -> Array:
    """For each jet, the cost of the best hadronic top made without it."""
    slots = range(len(jets))
    w_cost = {
        (i, j): _pull(mass_of(jets[i], jets[j]), *HADRONIC_W) for i, j in combinations(slots, 2)
    }
    best = np.full(penalty.shape, np.inf)
    for i, j, k in combinations(slots, 3):
        cost = _pull(mass_of(jets[i], jets[j], jets[k]), *HADRONIC_TOP) + np.min(
            [penalty[b] + w_cost[w] for b, w in ((i, (j, k)), (j, (i, k)), (k, (i, j)))], axis=0
        )
        others = [slot for slot in slots if slot not in (i, j, k)]
        best[others] = np.minimum(best[others], cost)
    return best


def _pull(mass: Array, peak: float, width: float) -> Array:
    return ((mass - peak) / width) ** 2
