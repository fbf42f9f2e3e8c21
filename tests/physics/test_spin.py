"""Spin observables against the vector library's boosts, and against known limits."""

import awkward as ak
import numpy as np
import pytest
import vector
from coffea_jobs import open_events
from plain_events import column
from top_events import arguments_for, p4, true_event

import monster_hep as mh

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference")


@pytest.fixture(scope="module")
def leptons():
    return arguments_for("dilepton")["lepton"]


@pytest.fixture(scope="module")
def spin(leptons):
    return mh.spin_observables(true_event("dilepton"), leptons)


def test_they_follow_the_two_step_boost(leptons, spin):
    true = true_event("dilepton")
    pair = true.top + true.antitop
    tops = [top.boostCM_of_p4(pair) for top in (true.top, true.antitop)]
    plus, minus = (
        p4(leptons[leptons.charge == charge][:, 0])
        .boostCM_of_p4(pair)
        .boostCM_of_p4(top)
        .to_3D()
        .unit()
        for charge, top in zip((1, -1), tops, strict=True)
    )
    k, beam = (
        tops[0].to_3D().unit(),
        vector.zip({k: np.full(len(true), 1.0 * (k == "z")) for k in "xyz"}),
    )
    scale = np.sign(k.z) / np.sqrt(1 - k.z**2)
    axes = {"k": k, "r": (beam - k * k.z) * scale, "n": beam.cross(k) * scale}
    expected = {"cos_phi": plus.dot(minus)}
    for name, axis in axes.items():
        expected |= {f"cos_{name}_plus": plus.dot(axis), f"cos_{name}_minus": -minus.dot(axis)}
    assert spin.fields == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(column(spin[name]), values, atol=1e-5, equal_nan=False)


def test_cos_phi_is_the_trace(spin):
    trace = sum(spin[f"cos_{axis}_plus"] * spin[f"cos_{axis}_minus"] for axis in "krn")
    np.testing.assert_allclose(column(spin.cos_phi), -column(trace), atol=1e-9, equal_nan=False)


def test_none_passes_through_and_order_does_not_matter(leptons, spin):
    kind = np.arange(len(spin)) % 4
    same = ak.with_field(
        leptons, ak.where(kind == 1, abs(leptons.charge), leptons.charge), "charge"
    )
    spoilt = same[ak.local_index(same) >= (kind == 2)][:, ::-1]
    found = mh.spin_observables(ak.mask(true_event("dilepton"), kind != 3), spoilt)
    assert found.cos_phi.tolist() == ak.mask(spin.cos_phi, kind == 0).tolist()


def test_draws_give_lists():
    arguments = arguments_for("dilepton", 20)
    draws = mh.DileptonReconstructor().posterior(**arguments).sample(5)
    found = mh.spin_observables(draws, arguments["lepton"])
    assert found[:, 3].tolist() == mh.spin_observables(draws[:, 3], arguments["lepton"]).tolist()
    assert ak.all(abs(found.cos_phi) <= 1)


def test_the_truth_of_lazy_events(spin):
    events = open_events(mh.sample_path("dilepton"), mode="dask")
    lazy = mh.spin_observables(
        mh.truth_tops(events), mh.select_objects(events, model="dilepton").lepton
    )
    np.testing.assert_allclose(column(lazy.compute().cos_phi), column(spin.cos_phi), atol=1e-5)


def test_a_lepton_jets_result_is_refused(leptons):
    with pytest.raises(mh.InputError, match="top and antitop"):
        mh.spin_observables(true_event("lepton_jets"), leptons)
