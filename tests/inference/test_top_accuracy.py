"""The ttbar models' promises, on the test files."""

import awkward as ak
import numpy as np
import pytest
from plain_events import column, distance, rows, tree
from top_events import ORIGINS, all_right, arguments_for, half_width, p4, seen_event, within_cuts

import monster_hep as mh


def selected(model, path, jets, tags):
    arguments = arguments_for(model, path=path)
    counted = within_cuts(arguments["jets"])
    chosen = (ak.sum(counted, axis=1) >= jets) & (
        ak.sum(counted & arguments["btag"], axis=1) >= tags
    )
    return rows(arguments, chosen), seen_event(model, path=path)[chosen]


def figures(model, ttbar, true):
    """Over the events that are solved. Less is better in all."""
    solved = ~ak.is_none(ttbar).to_numpy()
    complete, right = all_right(model, ttbar, true)
    found = {
        name: np.nanquantile(distance(ttbar[name], true[name]), 0.68)
        for name in true.fields
        if "top" in name or "neutrino" in name
    }
    width = half_width(column(ttbar.m_tt / true.m_tt))
    return found | {"wrong": 1 - right[complete & solved].mean(), "m_tt": width}


def assert_calibrated(model, ttbar, true):
    right, prob = all_right(model, ttbar, true)[1], column(ttbar.prob)
    for fifth in range(5):
        within = np.minimum(5 * prob, 4).astype(int) == fifth
        assert right[within].mean() == pytest.approx(prob[within].mean(), abs=0.03)
    assert ak.mean(abs(ttbar.m_tt - true.m_tt) < ttbar.m_tt_error) == pytest.approx(0.68, abs=0.03)


def test_one_lepton(data_dir):
    model, reco = "lepton_jets", mh.LeptonJetsReconstructor()
    arguments, true = selected(model, path := data_dir / "ttbar" / "test.root", 4, 2)
    ttbar = reco(**arguments, top_mass=173)
    single = np.quantile(
        distance(mh.NeutrinoReconstructor()(**arguments, top_mass=173), true.neutrino), 0.68
    )
    limits = {
        "wrong": 0.24,
        "m_tt": 0.087,
        "leptonic_top": 83,
        "hadronic_top": 91,
        "neutrino": single + 1,
    }
    assert {k: x for k, x in figures(model, ttbar, true).items() if not x <= limits[k]} == {}
    assert_calibrated(model, ttbar, true)
    # Those count only the harder of a quark's two labelled jets. Here either is right.
    labels = tree(path).Jet_origin[
        (ak.num(tree(path).Jet_pt) >= 4) & (ak.sum(tree(path).Jet_btag, axis=1) >= 2)
    ]
    found = [
        ak.firsts(labels[ak.singletons(ttbar[k])]) == code for k, code in ORIGINS[model].items()
    ]
    right = np.all([ak.fill_none(each, False) for each in found], axis=0)
    assert right[all_right(model, ttbar, true)[0]].mean() >= 0.77
    untold, classical = (figures(model, f(**arguments), true) for f in (reco, mh.solve_chi_square))
    assert {k: x for k, x in untold.items() if not x < classical[k]} == {}


def test_resonances(data_dir):
    path = data_dir / "processes" / "zprime_test.root"
    arguments, true = selected("lepton_jets", path, 0, 0)
    m_tt, true = (
        column(mh.LeptonJetsReconstructor()(**arguments, top_mass=173).m_tt),
        column(true.m_tt),
    )
    for low, high in ((600, 1000), (1000, 2000), (2000, 4000)):
        assert np.median((m_tt / true)[(true > low) & (true < high)]) == pytest.approx(1, abs=0.05)
    classical, mass = column(mh.solve_chi_square(**arguments).m_tt), column(tree(path).GenScale)
    near = (mass > 850) & (mass < 1200) & np.isfinite(classical)
    assert half_width((m_tt / mass)[near]) < half_width((classical / mass)[near])


def test_w_plus_jets_grows_no_top_peak(data_dir):
    arguments = arguments_for("lepton_jets", path=data_dir / "processes" / "wjets_test.root")
    ttbar, jets = mh.LeptonJetsReconstructor()(**arguments), p4(arguments["jets"])
    b_lep, *others = (
        ak.firsts(jets[ak.singletons(ttbar[f"{k}_index"])]) for k in ("b_lep", "b_had", "q1", "q2")
    )
    sums = (p4(arguments["lepton"]) + p4(ttbar.neutrino) + b_lep, others[0] + others[1] + others[2])
    for top in (ttbar.hadronic_top, *sums):
        below, inside, above = np.histogram(ak.drop_none(top.mass), [135, 160, 185, 210])[0]
        assert inside < 1.15 * (below + above) / 2 + 2 * np.sqrt(inside)


def test_two_leptons(data_dir):
    model, reco = "dilepton", mh.DileptonReconstructor()
    arguments, true = selected(model, data_dir / "dilepton" / "ttbar_test.root", 2, 1)
    ttbar = reco(**arguments, top_mass=173)
    assert ak.count(ttbar.m_tt) == len(true)
    limits = {
        "wrong": 0.23,
        "m_tt": 0.115,
        "top": 117,
        "antitop": 117,
        "neutrino": 85,
        "antineutrino": 85,
    }
    assert {k: x for k, x in figures(model, ttbar, true).items() if not x <= limits[k]} == {}
    for name in ("neutrino", "antineutrino"):
        assert np.quantile(distance(ttbar[name], true[name]), 0.95) <= 240
    assert_calibrated(model, ttbar, true)
    untold, classical = (
        figures(model, f(**arguments), true) for f in (reco, mh.solve_neutrino_weighting)
    )
    assert {k: x for k, x in untold.items() if not x < classical[k] and k != "wrong"} == {}

    unfolding = mh.DileptonReconstructor(estimator="unfolding")(**arguments, top_mass=173)
    apart = np.arccos(np.cos(arguments["lepton"].phi[:, 0] - arguments["lepton"].phi[:, 1])) / np.pi
    for second, least in (
        (lambda _: np.digitize(column(apart), [0.25, 0.5, 0.75]), 0.61),
        (lambda x: np.digitize(column(x.top.pt), [75, 125, 175]), 0.34),
    ):
        theirs, ours = (
            4 * np.digitize(column(x.m_tt), [400, 500, 800]) + second(x) for x in (true, unfolding)
        )
        assert np.mean([np.mean(ours[theirs == cell] == cell) for cell in range(16)]) >= least
