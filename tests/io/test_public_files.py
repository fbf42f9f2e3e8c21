"""inspect, then apply, on files that others made."""

import shlex

import awkward as ak
import h5py
import numpy as np
import pytest
import uproot
import vector
from coffea.nanoevents import DelphesSchema, NanoAODSchema, NanoEventsFactory
from coffea_jobs import needs_recent_coffea
from io_files import assert_column_is, assert_same_rows, read_events, read_output, run_cli

import monster_hep as mh

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:coffea")


def follow_inspect(path, tmp_path, monkeypatch, choices):
    """Run the command that inspect prints, with its open choices made."""
    monkeypatch.chdir(tmp_path)
    found = mh.inspect(path)
    assert len(found.choose) == bool(choices)
    words = [choices.get(word, word) for word in shlex.split(str(found).splitlines()[-1])]
    result = run_cli(*words[1:])
    assert result.exit_code == 0, result.output
    return found, read_output(tmp_path / "neutrinos.root")


def only_lepton(*collections):
    fields = ("pt", "eta", "phi", "mass")
    leptons = ak.concatenate(
        [ak.zip({name: getattr(each, name) for name in fields}) for each in collections], axis=1
    )
    leptons = leptons[(leptons.pt > 15) & (abs(leptons.eta) < 2.5)]
    return ak.mask(ak.firsts(leptons), ak.num(leptons) == 1)


def assert_reconstructed(rows, reco, lepton, jets, met, btag):
    assert_column_is(rows, "Neutrino", reco(lepton, jets, met, btag=btag))
    assert_column_is(rows, "NeutrinoW", mh.solve_w_mass(lepton, met))


@pytest.mark.parametrize(
    ("name", "met", "has_truth"),
    [
        ("cms_nanoaod_v12_ttbar.root", "PuppiMET", True),
        ("cms_nanoaod_v15_hadronic.root", "PuppiMET", True),
        ("cms_nanoaod_data.root", "MET", False),
        ("cms_nanoaod_empty.root", "MET", True),
        ("cms_nanoaod_dy.parquet", "MET", True),
        ("cms_opendata_2015_w.root", "MET", True),
        pytest.param("cms_opendata_2015_rntuple.root", "MET", True, marks=needs_recent_coffea),
    ],
)
def test_nanoaod(public_dir, tmp_path, monkeypatch, reco, name, met, has_truth):
    path = public_dir / name
    tagger = "btagCSVV2" if "2015" in name else "btagDeepFlavB"
    choices = {"TAGGER:THRESHOLD": f"{tagger}:0.3"}
    found, rows = follow_inspect(path, tmp_path, monkeypatch, choices)

    if path.suffix == ".parquet":
        events = NanoEventsFactory.from_parquet(str(path), schemaclass=NanoAODSchema).events()
    else:
        events = NanoEventsFactory.from_root({str(path): "Events"}).events()
    muons = events.Muon[events.Muon.tightId & (events.Muon.pfRelIso04_all < 0.15)]
    lepton = only_lepton(events.Electron[events.Electron.cutBased == 4], muons)
    assert_reconstructed(rows, reco, lepton, events.Jet, events[met], events.Jet[tagger] > 0.3)

    assert (found.layout, found.entries) == ("nanoaod", len(events))
    assert found.selected == rows["Neutrino_valid"].sum()
    assert (found.with_truth is not None) == has_truth
    friend = NanoEventsFactory.from_root({str(tmp_path / "neutrinos.root"): "Events"}).events()
    for field in ("run", "luminosityBlock", "event"):
        assert friend[field].tolist() == events[field].tolist()
    assert friend.Neutrino.pt.tolist() == rows["Neutrino_pt"].tolist()


def test_leaving_the_tagger_out_lists_the_choices(public_dir, tmp_path):
    result = run_cli("apply", public_dir / "cms_nanoaod_v12_ttbar.root", "-o", tmp_path / "o.root")
    assert result.exit_code == 1
    assert result.output.endswith("from: btagPNetB, btagRobustParTAK4B, btagDeepFlavB\n")


def test_delphes(data_dir, tmp_path, monkeypatch, reco):
    path = data_dir / "delphes.root"
    _, rows = follow_inspect(path, tmp_path, monkeypatch, {})
    events = NanoEventsFactory.from_root({str(path): "Delphes"}, schemaclass=DelphesSchema).events()
    met = ak.zip({"pt": events.MissingET.MET, "phi": events.MissingET.Phi})
    lepton = only_lepton(events.Electron, events.Muon)
    assert rows["Neutrino_valid"].sum() > 20
    assert_reconstructed(rows, reco, lepton, events.Jet, met, events.Jet.BTag == 1)


def test_cartesian_tutorial_file(public_dir, tmp_path, monkeypatch, reco):
    path = public_dir / "cms_tutorial_cartesian.root"
    _, rows = follow_inspect(path, tmp_path, monkeypatch, {"Jet_btag:THRESHOLD": "Jet_btag:1.7"})
    with uproot.open(path) as file:
        tree = ak.values_astype(file["events"].arrays(), "f8")
    electrons, muons, jets = (
        vector.zip({part.lower(): tree[f"{name}_{part}"] for part in ("Px", "Py", "Pz", "E")})
        for name in ("Electron", "Muon", "Jet")
    )
    leptons = [
        ak.zip({"pt": each.pt, "eta": each.eta, "phi": each.phi, "mass": mass})
        for each, mass in ((electrons, 0.000511), (muons, 0.10566))
    ]
    met = vector.zip({"px": tree.MET_px, "py": tree.MET_py})
    assert_reconstructed(rows, reco, only_lepton(*leptons), jets, met, tree.Jet_btag > 1.7)
    np.testing.assert_array_equal(rows["event"], np.arange(2421))

    path, choices = public_dir / "cms_tutorial_objects.root", {"jetbtag:THRESHOLD": "jetbtag:1.7"}
    assert_same_rows(follow_inspect(path, tmp_path, monkeypatch, choices)[1], rows, ids=False)


def zipped(tree, stem, fields=("pt", "eta", "phi", "e")):
    return ak.zip({name: tree[stem + name].array() for name in fields})


def test_split_vectors_beside_other_jets_and_taus(public_dir, tmp_path, monkeypatch, reco):
    path = public_dir / "cms_ntuple_wjet.root"
    _, rows = follow_inspect(path, tmp_path, monkeypatch, {})
    with uproot.open(path) as file:
        tree = file["variable"]
        lepton, jets, met = (
            ak.zip(
                {
                    k.lower(): tree[name][f"{stem}fCoordinates.f{k}"].array()
                    for k in ("Pt", "Eta", "Phi", "M")
                }
            )
            for name, stem in (
                ("good_leptons_p4", "good_leptons_p4."),
                ("good_jets_p4", "good_jets_p4."),
                ("met_p4", ""),
            )
        )
        btag = tree["good_jets_medium_btagged"].array()
    assert rows["Neutrino_valid"].sum() == 24
    assert_column_is(rows, "Neutrino", reco(lepton, jets, met, btag=btag))


def test_two_leptons_under_other_names(public_dir, tmp_path, monkeypatch):
    path = public_dir / "analysistop_dilepton.root"
    found, rows = follow_inspect(path, tmp_path, monkeypatch, {})
    assert "--model dilepton" in found.command
    with uproot.open(path) as file:
        tree = file["nominal"]
        leptons, jets = zipped(tree, "d_lep_", ("pt", "eta", "phi")), zipped(tree, "d_jet_")
        leptons["charge"], met = tree["d_lep_q"].array(), zipped(tree, "d_met_", ("met", "phi"))
        btag = tree["d_jet_isbtagged_mv2c10_77"].array()
    expected = mh.DileptonReconstructor()(leptons, jets, met, btag=btag)
    assert rows["TTbar_valid"].sum() == 100
    np.testing.assert_allclose(rows["TTbar_m_tt"], expected.m_tt, rtol=2e-3)


def test_an_atlas_rntuple_without_tags(public_dir, tmp_path, monkeypatch):
    path = public_dir / "atlas_cp_ntuple.root"
    found, rows = follow_inspect(path, tmp_path, monkeypatch, {})
    assert found.variations == ["EG_SCALE_ALL__1up", "JET_Res__1up"]
    assert rows["Neutrino_valid"].sum() == found.selected > 0
    mh.apply(path, tmp_path / "all.root", read=mh.ReadOptions(btag="none"), variations="all")
    varied = read_output(tmp_path / "all.root")
    np.testing.assert_array_equal(varied["Neutrino_pt_NOSYS"], rows["Neutrino_pt"])
    assert (varied["Neutrino_pt_JET_Res__1up"] != rows["Neutrino_pt"]).any()


def test_spanets_padded_list(public_dir, tmp_path, monkeypatch):
    path = public_dir / "spanet_tth.h5"
    _, rows = follow_inspect(path, tmp_path, monkeypatch, {})
    with h5py.File(path) as file:
        true, tags = file["REGRESSIONS/EVENT/neutrino_eta"][:], file["INPUTS/Momenta/btag"][:]
    assert rows["Neutrino_valid"].all()
    network, baseline = (np.mean(abs(rows[f"{x}_eta"] - true)) for x in ("Neutrino", "NeutrinoW"))
    assert network < 0.9 * baseline
    assert tags[np.arange(1000), rows["Neutrino_b_index"]].mean() > 0.85


def test_klfitter_with_its_tags_of_2_and_negative_squared_masses(
    public_dir, tmp_path, monkeypatch, reco
):
    path = public_dir / "klfitter_ljets.root"
    found, rows = follow_inspect(path, tmp_path, monkeypatch, {})
    with uproot.open(path) as file:
        tree = ak.values_astype(file["nominal"].arrays(), "f8")
    assert ak.any(tree.lepton_e < tree.lepton_pt * np.cosh(tree.lepton_eta))
    assert rows["Neutrino_valid"].all()

    lepton = ak.zip({name: tree[f"lepton_{name}"] for name in ("pt", "eta", "phi")})
    lepton["mass"] = ak.where(tree.lepton_is_mu == 1, 0.10566, 0.000511)
    jets = ak.zip({name: tree[f"jet_{name}"] for name in ("pt", "eta", "phi", "e")})
    met = ak.zip({"pt": tree.met_met, "phi": tree.met_phi})
    assert_reconstructed(rows, reco, lepton, jets, met, tree.jet_has_btag > 0)

    layout = tmp_path / "layout.toml"
    layout.write_text(found.toml.replace('is_muon = "lepton_is_mu > 0"', ""))
    (events,) = read_events(path, layout=layout)
    assert events.jets["btag"].sum() == ak.sum(tree.jet_has_btag == 1) + ak.sum(
        tree.jet_has_btag == 2
    )
    assert ak.all(events.columns["lepton_mass"] >= 0)


def test_physlite_says_why_it_cannot_be_used(public_dir, tmp_path):
    path = public_dir / "atlas_physlite.root"
    assert "only the soft terms of MET" in run_cli("inspect", path).output
    result = run_cli("apply", path, "-o", tmp_path / "out.root")
    assert result.exit_code == 1
    assert "only the soft terms of MET" in result.output
    assert not list(tmp_path.iterdir())
