"""The shipped models' promises, on the test file with the paper's selection."""

import awkward as ak
import numpy as np
import pytest
from plain_events import column, distance, plain, rows, truth

import monster_hep as mh


@pytest.fixture(scope="module")
def selected(data_dir):
    path = data_dir / "ttbar" / "test.root"
    arguments = plain(None, path)
    chosen = (ak.num(arguments["jets"]) >= 4) & (ak.sum(arguments["btag"], axis=1) >= 2)
    return rows(arguments, chosen), truth(None, path)[chosen]


def test_the_papers_network(selected):
    arguments, true = selected
    assert np.quantile(distance(mh.NeutrinoReconstructor("paper")(**arguments), true), 0.68) <= 62


def test_the_default_model(selected, reco):
    arguments, true = selected
    p68, p95 = np.quantile(distance(reco(**arguments, met_resolution=22), true), [0.68, 0.95])
    assert p68 <= 56.5
    assert p95 <= 225
    assert np.quantile(distance(reco(**arguments), true), 0.68) <= p68 + 1
    assert -column(reco.posterior(**arguments, met_resolution=22).log_prob(true)).mean() <= 7.75


@pytest.mark.parametrize(("extra", "told"), [(0, True), (15, True), (30, True), (20.4, False)])
def test_dp68_covers(selected, reco, extra, told):
    arguments, true = selected
    pt, phi = column(arguments["met"].pt), column(arguments["met"].phi)
    noise = extra * np.random.default_rng(0).normal(size=(2, len(pt)))
    x, y = pt * np.stack((np.cos(phi), np.sin(phi))) + noise
    arguments = arguments | {"met": ak.zip({"px": x, "py": y})}
    result = reco(**arguments, met_resolution=np.hypot(22, extra) if told else None)
    covered = distance(result, true) < column(result.dp68)
    assert covered.mean() == pytest.approx(0.68, abs=0.02 if told else 0.04)
    for values, edges in (
        (ak.num(arguments["jets"]).to_numpy(), [5, 6, 7]),
        (column(arguments["lepton"].pt), [30, 50, 80, 120]),
        (np.hypot(x, y), [30, 60, 100, 150]),
    ):
        bins = np.digitize(values, edges)
        np.testing.assert_allclose(np.bincount(bins, covered) / np.bincount(bins), 0.68, atol=0.04)


@pytest.mark.parametrize(("model", "p68", "nll"), [("default", 62, 7.95), ("paper", 67, 9.0)])
def test_on_the_bundled_sample(model, p68, nll):
    reco, arguments = mh.NeutrinoReconstructor(model), plain() | {"met_resolution": 22}
    assert np.quantile(distance(reco(**arguments), truth()), 0.68) <= p68
    assert -column(reco.posterior(**arguments).log_prob(truth())).mean() <= nll
