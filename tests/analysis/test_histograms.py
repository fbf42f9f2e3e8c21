"""Filling histograms from columns with None."""

import awkward as ak
import hist
import numpy as np
import pytest

import monster_hep as mh
from monster_hep.errors import InputError


def empty():
    return hist.Hist.new.StrCat(["a"], name="kind").Regular(4, 0, 4, name="x").Weight()


@pytest.mark.parametrize(
    ("x", "weight", "expected"),
    [
        (ak.Array([0.5, None, 1.5, np.nan, 3.5]), np.array([1, 2, -3, 4, np.nan]), [1, -3, 0, 0]),
        (ak.Array([[0.5, None], None, [1.5, 2.5], [3.5]]), ak.Array([1, 2, 3, None]), [1, 3, 3, 0]),
        (np.array([[0.5, 1.5], [2.5, 3.5]]), np.array([1, 10]), [1, 1, 10, 10]),
        (np.ma.array([0.5, 1.5], mask=[False, True]), 2.0, [2, 0, 0, 0]),
        (ak.Array([None, 1.5]), None, [0, 1, 0, 0]),
        (ak.Array([None, None]), np.ones(2), [0, 0, 0, 0]),
        (ak.Array([None, 1.5])[:0], np.ones(0), [0, 0, 0, 0]),
    ],
)
def test_values_and_weights_are_masked_together(x, weight, expected):
    filled = mh.fill(empty(), kind="a", x=x, weight=weight)
    assert filled["a", :].values(flow=True).tolist() == [0, *expected, 0]


def test_a_weight_of_length_one_is_not_spread_over_all_events():
    with pytest.raises(InputError, match="differ in length"):
        mh.fill(empty(), kind="a", x=ak.Array([0.5, 1.5]), weight=ak.Array([2.0]))
