"""The shipped models' promises, on the test files."""

import awkward as ak
import numpy as np
import pytest
import vector
from plain_events import VECTOR, column, distance, momenta, plain, rows, tree, truth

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
    told = arguments | {"met_resolution": 22, "top_mass": 173}
    p68, p95 = np.quantile(distance(reco(**told), true), [0.68, 0.95])
    assert p68 <= 54.5
    assert p95 <= 215
    assert -column(reco.posterior(**told).log_prob(true)).mean() <= 7.66
    assert np.quantile(distance(reco(**arguments, met_resolution=22), true), 0.68) <= 58.5
    median = mh.NeutrinoReconstructor(estimator="median")
    assert np.quantile(distance(median(**told), true), 0.95) <= 200


def of_process(data_dir, name, jets=0, tags=0, scale=0):
    path = data_dir / "processes" / f"{name}_test.root"
    arguments = plain(None, path)
    counted = (arguments["jets"].pt > 25) & (abs(arguments["jets"].eta) < 2.5)
    chosen = (ak.sum(counted, axis=1) >= jets) & (tree(path).GenScale > scale)
    chosen = chosen & (ak.sum(counted & arguments["btag"], axis=1) >= tags)
    return rows(arguments, chosen), truth(None, path)[chosen], tree(path)[chosen]


@pytest.mark.parametrize("top_mass", [None, 173])
@pytest.mark.parametrize(
    ("name", "cuts", "ratio", "coverage"),
    [
        ("inclusive", {"jets": 4, "tags": 1}, 0.8, (0.64, 0.71)),
        ("inclusive", {}, 0.8, (0.6, 0.71)),
        *((name, {}, 0.8, (0.62, 0.76)) for name in ("zprime", "singletop", "ww", "wjets")),
        ("wboosted", {}, 0.8, (0.62, 0.76)),
        ("wboosted", {"scale": 1000}, 0.8, (0.58, 0.76)),  # 391 events
        ("wprime", {}, 0.87, (0.62, 0.76)),
        ("wprime", {"scale": 1000}, 1, (0.62, 0.76)),
    ],
)
def test_every_process(reco, data_dir, name, cuts, ratio, coverage, top_mass):
    arguments, true, _ = of_process(data_dir, name, **cuts)
    result = reco(**arguments, top_mass=top_mass)
    error = distance(result, true)
    quadratic = distance(mh.solve_w_mass(arguments["lepton"], arguments["met"]), true)
    assert np.quantile(error, 0.68) <= ratio * np.quantile(quadratic, 0.68)
    assert coverage[0] <= np.mean(error < column(result.dp68)) <= coverage[1]


def top_masses(arguments, neutrino, b_index):
    b = ak.firsts(arguments["jets"][ak.singletons(b_index)])
    parts = [
        vector.array({k: column(x[k]) for k in VECTOR}) for x in (arguments["lepton"], neutrino, b)
    ]
    return (parts[0] + parts[1] + parts[2]).mass


def test_no_top_mass_is_assumed(reco, data_dir):
    arguments, _, events = of_process(data_dir, "masses", jets=4, tags=1)
    result, true = reco(**arguments), events.GenScale.to_numpy()
    bins = [(true >= low) & (true < low + 10) for low in range(148, 198, 10)]
    true_b = ak.firsts(ak.local_index(events.Jet_origin)[events.Jet_origin == 1])
    for b_index, least in ((true_b, 0.78), (result.b_index, 0.63)):
        masses = top_masses(arguments, result, b_index)
        points = [(true[where].mean(), np.nanmedian(masses[where])) for where in bins]
        assert np.polyfit(*np.transpose(points), 1)[0] >= least

    arguments, *_ = of_process(data_dir, "wjets", jets=2)
    result = reco(**arguments)
    masses = top_masses(arguments, result, result.b_index)
    (below, inside, above), _ = np.histogram(masses, [135, 160, 185, 210])
    assert inside <= 1.15 * (below + above) / 2


def test_on_shell_prob_tells_events_apart(reco, data_dir):
    arguments, true, events = of_process(data_dir, "inclusive")
    lepton, neutrino = (momenta(x) for x in (arguments["lepton"], true))
    energy = np.linalg.norm(lepton, axis=0) + np.linalg.norm(neutrino, axis=0)
    mass = np.sqrt(abs(energy**2 - np.square(lepton + neutrino).sum(0)))
    is_on = (events.GenDecay.to_numpy() == 0) & (mass > 62.6) & (mass < 103.2)
    bins = np.digitize(column(reco(**arguments).on_shell_prob), [0.2, 0.6, 0.85, 0.95])
    shares = np.bincount(bins, is_on) / np.bincount(bins)
    assert (np.diff(shares) > 0).all()
    assert shares[0] < 0.1
    assert shares[-1] > 0.85
    off_shell = of_process(data_dir, "wprime")[0]
    assert np.mean(column(reco(**off_shell).on_shell_prob) < 0.1) > 0.8


@pytest.mark.parametrize(("extra", "told"), [(0, True), (15, True), (30, True), (15, False)])
def test_dp68_covers(selected, reco, extra, told):
    arguments, true = selected
    pt, phi = column(arguments["met"].pt), column(arguments["met"].phi)
    noise = extra * np.random.default_rng(0).normal(size=(2, len(pt)))
    x, y = pt * np.stack((np.cos(phi), np.sin(phi))) + noise
    arguments = arguments | {"met": ak.zip({"px": x, "py": y}), "top_mass": 173}
    result = reco(**arguments, met_resolution=np.hypot(22, extra) if told else None)
    covered = distance(result, true) < column(result.dp68)
    assert covered.mean() == pytest.approx(0.68, abs=0.02 if told else 0.04)
    for values, edges in (
        (ak.num(arguments["jets"]).to_numpy(), [5, 6, 7]),
        (column(arguments["lepton"].pt), [30, 50, 80]),
        (np.hypot(x, y), [30, 60, 100]),
    ):
        bins = np.digitize(values, edges)
        np.testing.assert_allclose(np.bincount(bins, covered) / np.bincount(bins), 0.68, atol=0.05)


@pytest.mark.parametrize(("model", "p68", "nll"), [("default", 62, 7.95), ("paper", 67, 9.0)])
def test_on_the_bundled_sample(model, p68, nll):
    reco = mh.NeutrinoReconstructor(model)
    arguments = plain() | {"met_resolution": 22, "top_mass": 173 if model == "default" else None}
    assert np.quantile(distance(reco(**arguments), truth()), 0.68) <= p68
    assert -column(reco.posterior(**arguments).log_prob(truth())).mean() <= nll
