"""Quantiles and densities of weighted points, against SciPy's distributions."""

import copy

import awkward as ak
import numpy as np
import pytest
import torch
from scipy import stats

import monster_hep as mh
from monster_hep.density import draws
from monster_hep.density.densities import Densities
from monster_hep.density.quantities import quantities
from monster_hep.density.weighted import WeightedPoints

PEAKS = (stats.norm(-3, 1), stats.norm(40, 5))


def two_peaks(weights, xp=np):
    sizes = [301, 149]
    values = np.concatenate(
        [p.ppf((np.arange(n) + 0.5) / n) for p, n in zip(PEAKS, sizes, strict=True)]
    )
    return WeightedPoints(
        xp.asarray(np.float32([values])), xp.asarray(np.float32([weights])), sizes
    )


@pytest.mark.parametrize("xp", [np, torch])
@pytest.mark.parametrize("weights", [(0.7, 0.3), (0.35, 0.65), (1, 0), (0, 1)])
def test_quantiles_and_density_follow_the_weights(weights, xp):
    points, levels = two_peaks(weights, xp), [0.025, 0.16, 0.5, 0.84, 0.975]
    found = np.asarray(points.quantiles(levels))[:, 0]
    below = sum(weight * peak.cdf(found) for weight, peak in zip(weights, PEAKS, strict=True))
    np.testing.assert_allclose(below, levels, atol=0.003)
    grid = np.linspace(-40, 90, 1000)
    density = np.asarray(points.density(xp.asarray(grid[:, None])))[:, 0]
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(density * (grid > 15), grid) == pytest.approx(weights[1], abs=0.01)


def test_the_farthest_levels_give_the_outermost_points_that_count():
    low, high = two_peaks((1, 0)).quantiles([1e-12, 1 - 1e-12])[:, 0]
    assert (low, high) == pytest.approx(PEAKS[0].ppf([0.5 / 301, 300.5 / 301]), abs=1e-3)


@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf])
def test_a_wild_point_costs_only_its_own_weight(wild):
    values = np.float32([np.append(stats.norm.ppf((np.arange(999) + 0.5) / 999), wild)])
    points = WeightedPoints(values, np.float32([[1]]), [1000])
    np.testing.assert_allclose(points.quantiles([0.16, 0.84])[:, 0], [-0.994, 0.994], atol=0.01)
    with np.errstate(over="ignore"):
        assert points.density(np.zeros((1, 1))) == pytest.approx(stats.norm.pdf(0), rel=0.02)


@pytest.mark.parametrize("model", ["default", "paper", "lepton_jets", "dilepton"])
def test_tensors_give_the_intervals_that_arrays_do(model):
    """A GPU keeps its posterior in tensors."""
    reco = mh.NeutrinoReconstructor(model)
    events = mh.sample_events(*["dilepton"] * (model == "dilepton"))[:20]
    arrays = reco.posterior(**mh.select_objects(events, model=model).arguments())
    tensors = copy.copy(arrays)
    tensors._lepton, tensors._device = torch.tensor(arrays._lepton), torch.device("cpu")
    rows = torch.tensor(arrays._densities.rows)
    tensors._densities = Densities(reco.info, rows, tensors._lepton[1:], None)
    for name in quantities(reco.signature, arrays._densities.coordinates):
        ours, theirs = (np.array(ak.unzip(each.interval(name))) for each in (arrays, tensors))
        assert (abs(ours - theirs) < 0.01 * (ours[1] - ours[0])).all()


@pytest.mark.parametrize(("dimensions", "components"), [(1, 1), (3, 8), (13, 12), (10, 40)])
def test_each_components_points_have_exact_moments(dimensions, components):
    sets = draws.strata(600, dimensions, components)
    assert len(sets) == components
    for z in sets:  # with its row of ones, this holds the means too
        np.testing.assert_allclose(z @ z.T / z.shape[1], np.eye(1 + dimensions), atol=1e-5)
