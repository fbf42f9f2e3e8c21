"""The bootstrap and the chi-square assignment, against textbook results and brute force."""

from itertools import permutations

import numpy as np
import pytest
import vector

import monster_hep as mh
from monster_hep.evaluation.bootstrap import Bootstrap
from monster_hep.physics import chi_square

VALUES = np.random.default_rng(1).normal(size=4000)


def test_errors_are_the_textbook_ones():
    bootstrap, unit = Bootstrap(np.ones(len(VALUES))), len(VALUES) ** -0.5
    assert bootstrap.mean(VALUES).error == pytest.approx(unit, rel=0.15)
    assert bootstrap.std(VALUES).error == pytest.approx(unit / 2**0.5, rel=0.15)
    assert bootstrap.quantile(VALUES, 0.5).error == pytest.approx(1.253 * unit, rel=0.3)
    assert bootstrap.half_width(VALUES).value == pytest.approx(1, abs=0.05)


def test_whole_weights_act_as_repeats():
    weight = np.random.default_rng(2).integers(0, 4, len(VALUES))
    bootstrap, repeated = Bootstrap(weight), np.repeat(VALUES, weight)
    assert bootstrap.std(VALUES).value == pytest.approx(repeated.std())
    expected = np.quantile(repeated, 0.68, method="inverted_cdf")
    assert bootstrap.quantile(VALUES, 0.68).value == expected


def test_differences_are_paired():
    bootstrap = Bootstrap(np.ones(len(VALUES)))
    difference = bootstrap.mean(VALUES + 1).apply(np.subtract, bootstrap.mean(VALUES))
    assert (difference.value, difference.error) == pytest.approx((1, 0))


def test_an_empty_bin_is_undefined():
    assert f"{Bootstrap(np.ones(len(VALUES))).quantile(VALUES, 0.5, VALUES > 99):.1f}" == "-"


def test_chi_square_matches_brute_force(sample_path):
    read = mh.ReadOptions(btag="btag", min_jets=4)
    found = mh.evaluate(sample_path, read=read, models="default").comparison
    chosen, sample = found.leptonic_b["True neutrino"], found.sample

    def p4(row):
        return vector.obj(**dict(zip(("pt", "eta", "phi", "mass"), map(float, row), strict=False)))

    def pull(momentum, peak, width):
        return ((momentum.mass - peak) / width) ** 2

    for event in np.flatnonzero(found.jet_count <= 5)[:15]:
        w = p4(sample.lepton[event]) + p4([*sample.truth[:, event], 0])
        jets = [p4(row) for row in sample.jets[event, : found.jet_count[event]]]
        costs = {
            (b, other, q1, q2): (
                -int(sample.jets[event, [b, other], 4].sum()),
                pull(w + jets[b], *chi_square.LEPTONIC_TOP)
                + pull(jets[q1] + jets[q2], *chi_square.HADRONIC_W)
                + pull(jets[q1] + jets[q2] + jets[other], *chi_square.HADRONIC_TOP),
            )
            for b, other, q1, q2 in permutations(range(len(jets)), 4)
        }
        assert chosen[event] == min(costs, key=costs.get)[0]
