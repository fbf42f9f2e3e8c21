"""MET follows the jets, but not the leptons that NanoAOD lists among them."""

import awkward as ak
import numpy as np
import pytest
from coffea_jobs import CMS_FILE, open_events

import monster_hep as mh


def scaled(jets):
    return ak.with_field(jets, jets.pt * 1.03, "pt")


def test_it_agrees_with_cmss_own_recipe(public_dir):
    events = open_events(public_dir / CMS_FILE)
    jets, met = events.Jet, events.PuppiMET
    found = mh.shift_met(met, jets, scaled(jets), leptons=[events.Electron, events.Muon])
    assert set(found.fields) == set(met.fields)
    hadronic = jets.pt * (1 - jets.muonSubtrFactor)
    counted = (hadronic > 15) & (jets.chEmEF + jets.neEmEF < 0.9)
    has_lepton = ~ak.is_none(mh.select_objects(events, btag="none").lepton)
    for side in (np.cos, np.sin):
        theirs = ak.sum(0.03 * hadronic * counted * side(jets.phi), axis=1)
        ours = met.pt * side(met.phi) - found.pt * side(found.phi)
        naive = ak.sum(0.03 * jets.pt * side(jets.phi), axis=1)
        misses = [np.median(abs(x - theirs)[has_lepton]) for x in (ours, naive)]
        assert misses[0] < 0.15 < 0.5 < misses[1]


@pytest.mark.parametrize("mode", ["virtual", "dask"])
def test_it_balances_the_jets_in_any_mode_and_unit(mode, sample_path):
    events = open_events(sample_path, mode=mode)
    lepton, jets, met = ak.firsts(events.Muon), events.Jet, events.MET
    found = mh.shift_met(met, jets, scaled(jets), leptons=lepton)
    apart = ak.fill_none(jets.delta_r(lepton) > 0.4, True, axis=1)
    counted = ak.fill_none(ak.all(apart, axis=1), True)
    miss = (found.px - met.px + 0.03 * ak.sum(jets.px, axis=1))[counted]
    assert ak.max(abs(miss.compute() if mode == "dask" else miss)) < 1e-3


def test_soft_jets_units_and_bad_calls():
    jets = ak.Array(
        [[{"pt": x, "eta": 0.0, "phi": phi} for x, phi in ((1e5, 0), (1e4, 0), (5e4, 2))]]
    )
    met, lepton = (
        ak.Array([{"px": 0.0, "py": 0.0}]),
        ak.Array([{"pt": 4e4, "eta": 0.1, "phi": 2.0}]),
    )
    found = mh.shift_met(met, jets, scaled(jets), leptons=lepton, units="MeV")
    assert found.tolist() == [{"px": pytest.approx(-3000), "py": pytest.approx(0)}]
    soft = ak.with_field(lepton, lepton.pt / 10, "pt")
    assert mh.shift_met(met, jets, scaled(jets), leptons=soft, units="MeV").py[0] < -1000
    with pytest.raises(mh.InputError, match="cannot describe the same objects"):
        mh.shift_met(met, jets, scaled(jets)[:, :2], leptons=lepton)
    with pytest.raises(mh.InputError, match="differ in length"):
        mh.shift_met(met[[0, 0]], jets, scaled(jets), leptons=lepton)
