"""The usual chi-square jet assignment, against which a model's choice of leptonic b is judged."""

from itertools import combinations

import numpy as np

from monster_hep.evaluation.bootstrap import Array
from monster_hep.evaluation.sample import Sample, mass_of

# Peak and width in GeV.
LEPTONIC_TOP = (170.0, 25.0)
HADRONIC_TOP = (170.0, 20.0)
HADRONIC_W = (80.4, 12.0)
UNTAGGED_B_PENALTY = 1e6  # so large that tagged jets always fill the two b places first


def choose_leptonic_b(sample: Sample, neutrino: Array) -> Array:
    """The slot of the leptonic b in each event's best assignment, or -1 without jets.

    From four jets on, the hadronic top and its W take part too.
    """
    chosen = np.full(len(sample), -1)
    jet_count = sample.jet_count
    for count in np.unique(jet_count[jet_count > 0]):
        rows = np.flatnonzero(jet_count == count)
        jets = sample.jets[rows, :count].astype(np.float64)
        penalty = UNTAGGED_B_PENALTY * ~sample.btag[rows, :count]
        top = mass_of(sample.lepton[rows, None], neutrino[rows, None], jets)
        cost = _pull(top, *LEPTONIC_TOP) + penalty
        if count >= 4:
            cost += _best_hadronic_side(jets, penalty)
        chosen[rows] = cost.argmin(axis=1)
    return chosen


def _best_hadronic_side(jets: Array, penalty: Array) -> Array:
    """For each jet, the cost of the best hadronic top made without it."""
    slots = range(jets.shape[1])
    w_cost = {
        pair: _pull(mass_of(*(jets[:, slot] for slot in pair)), *HADRONIC_W)
        for pair in combinations(slots, 2)
    }
    best = np.full(penalty.shape, np.inf)
    for i, j, k in combinations(slots, 3):
        cost = _pull(mass_of(jets[:, i], jets[:, j], jets[:, k]), *HADRONIC_TOP) + np.min(
            [penalty[:, b] + w_cost[w] for b, w in ((i, (j, k)), (j, (i, k)), (k, (i, j)))], axis=0
        )
        others = [slot for slot in slots if slot not in (i, j, k)]
        best[:, others] = np.minimum(best[:, others], cost[:, None])
    return best


def _pull(mass: Array, peak: float, width: float) -> Array:
    return ((mass - peak) / width) ** 2
