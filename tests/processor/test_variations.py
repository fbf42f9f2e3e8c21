"""Stored variations, coffea's systematics and users' functions, in one pass of the processor."""

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea.nanoevents import BaseSchema
from coffea_jobs import CMS_BTAG, CMS_FILE, assert_same_rows, open_events, run
from io_files import write_tree
from ntuples import reconstructed

import monster_hep as mh
from benchmarks.ntuples import analysistop, post_processed, shifts, with_suffixes


def assert_variation_is(result, name, expected, rows=None):
    rows = result["rows"].to_awkward() if rows is None else rows
    wanted = expected["rows"].to_awkward()
    wanted = wanted[[field for field in wanted.fields if "_" in field]]
    suffix = next(x for x in (f"_{name}", "_NOSYS", "") if f"Neutrino_pt{x}" in rows.fields)
    assert_same_rows(ak.zip({field: rows[field + suffix] for field in wanted.fields}), wanted)
    for key in ("pt", "eta", "delta_p"):
        found, histogram = result["histograms"][key][name, ...], expected["histograms"][key]
        np.testing.assert_allclose(found.values(True), histogram.values(True), atol=1e-6)
    assert expected["histograms"]["pt"].sum().value > 20


def own_selection(events):
    muon, jets = ak.firsts(events.Muon), events.Jet[events.Jet.pt > 30]
    return mh.Objects(
        lepton=muon.mask[ak.num(jets) >= 3], jets=jets, met=events.MET, btag=jets.btag
    )


@pytest.mark.parametrize(
    ("write", "tree", "schema", "options"),
    [
        (post_processed, "Events", mh.NeutrinoSchema, {"min_jets": 3}),
        (post_processed, "Events", mh.NeutrinoSchema, {"select": own_selection}),
        (with_suffixes, "reco", BaseSchema, {"min_jets": 3}),
    ],
    ids=["nanoaod", "own selection", "atlas"],
)
def test_stored_variations(write, tree, schema, options, tmp_path):
    (stored, plain), how = write(reconstructed(200)), {"tree": tree, "schema": schema}
    path = write_tree(tmp_path / "all.root", stored, tree)
    result = run(mh.NeutrinoProcessor(variations="all", **options), path, chunksize=100, **how)
    assert set(result["histograms"]["pt"].axes["variation"]) == set(plain)
    for name in list(plain)[::4]:
        single = write_tree(tmp_path / f"{name}.root", plain[name], tree)
        assert_variation_is(result, name, run(mh.NeutrinoProcessor(**options), single, **how))


def test_a_tree_for_each_variation(tmp_path):
    columns = reconstructed(200)
    varied = analysistop(columns | shifts(columns)["scaleMuon", "up"])
    varied = {name: values[np.arange(200) % 5 > 0] for name, values in varied.items()}
    path = write_tree(tmp_path / "a.root", analysistop(columns), "nominal", MUON__1up=varied)
    how = {"tree": "nominal", "schema": BaseSchema, "chunksize": 70}
    result = run(mh.NeutrinoProcessor(variations="MUON*"), path, **how)
    expected = run(mh.NeutrinoProcessor(), path, tree="MUON__1up", schema=BaseSchema)
    side = result["trees"]["MUON__1up"]
    assert_variation_is(result, "MUON__1up", expected, side["rows"].to_awkward())
    assert side["counts"] == expected["counts"] == {"ok": 160}
    written = run(mh.NeutrinoProcessor(variations="all", output=tmp_path / "out"), path, **how)
    files = dict.fromkeys(written["trees"]["MUON__1up"]["files"], "Events")
    assert uproot.concatenate(files).event.tolist() == varied["eventNumber"].tolist()


def scaled_jets(events, scale=1.05):
    jets = ak.with_field(events.Jet, events.Jet.pt * np.float32(scale), "pt")
    leptons = [events.Electron, events.Muon]
    for name in {"MET", "PuppiMET"} & set(events.fields):
        events[name] = mh.shift_met(events[name], events.Jet, jets, leptons=leptons)
    events["Jet"] = jets
    return events


def harder_muons(events):
    events["Muon"] = ak.with_field(events.Muon, events.Muon.pt * 1.2, "pt")
    return events


@pytest.mark.parametrize(
    "options", [{"min_jets": 4}, {"select": own_selection}], ids=["cuts", "function"]
)
def test_functions_leave_each_other_alone(options, sample_path, tmp_path):
    functions = {"jes": scaled_jets, "muon": harder_muons}
    result = run(mh.NeutrinoProcessor(variations=functions, **options), sample_path, chunksize=700)
    for name, function in {"nominal": None, **functions}.items():
        expected = run(mh.NeutrinoProcessor(prepare=function, **options), sample_path)
        assert_variation_is(result, name, expected)
    run(mh.NeutrinoProcessor(variations=functions, output=tmp_path, **options), sample_path)
    with pytest.raises(Exception, match=r"earlier run|Failed processing"):
        run(mh.NeutrinoProcessor(output=tmp_path, **options), sample_path)


def test_bad_variations(events):
    for given, message in (
        ({"nominal": harder_muons}, "cannot name a variation"),
        ({"jes": 1.03}, "must be a function"),
        ([harder_muons], "takes names, patterns"),
        ({"few": lambda events: events[:5]}, "few must return the events"),
        ("jesUp", "no variation 'jesUp'"),
    ):
        with pytest.raises(mh.InputError, match=message):
            mh.NeutrinoProcessor(variations=given).process(events)


def test_a_dataset_whose_files_differ_is_refused(tmp_path):
    stored, _ = post_processed(reconstructed(50))
    fewer = {name: values for name, values in stored.items() if "Soft" not in name}
    paths = [write_tree(tmp_path / f"{i}.root", x) for i, x in enumerate((stored, fewer))]
    with pytest.raises(mh.InputError, match="differ in their variations"):
        run(mh.NeutrinoProcessor(variations="all"), *paths)


def with_systematic(events):
    jets = events.Jet
    factors = np.float32([1.05, 0.95])
    jets.add_systematic(
        "scale", "UpDownSystematic", "pt", lambda pt: ak.to_numpy(pt)[:, None] * factors
    )
    events["Jet"] = jets
    return events


def test_add_systematic_with_met_following(public_dir):
    path, options = public_dir / CMS_FILE, {"btag": CMS_BTAG, "min_jets": 4}
    result = run(mh.NeutrinoProcessor(prepare=with_systematic, variations="all", **options), path)
    assert set(result["histograms"]["pt"].axes["variation"]) == {
        "nominal",
        "scale_up",
        "scale_down",
    }
    assert_variation_is(
        result, "scale_up", run(mh.NeutrinoProcessor(prepare=scaled_jets, **options), path)
    )


def corrector(folder):
    """coffea's own factories, with a made-up uncertainty of 4%."""
    from coffea.jetmet_tools import CorrectedJetsFactory, CorrectedMETFactory, JECStack
    from coffea.lookup_tools import extractor

    stem = "Made_V1_MC_{}_AK4PFchs"
    (folder / f"{stem.format('L2Relative')}.jec.txt").write_text(
        "{1 JetEta 1 JetPt [0] Correction L2Relative}\n-6 6 3 1 7000 1.1\n"
    )
    (folder / f"{stem.format('Uncertainty')}.junc.txt").write_text(
        '{1 JetEta 1 JetPt "" Correction Uncertainty}\n'
        + "".join(f"{a} {b} 6 1 0.04 0.04 7000 0.04 0.04\n" for a, b in ((-6, 0), (0, 6)))
    )
    tables = extractor()
    tables.add_weight_sets([f"* * {path}" for path in folder.glob("*.txt")])
    tables.finalize()
    evaluator = tables.make_evaluator()
    stack = JECStack({name: evaluator[name] for name in evaluator.keys()})  # noqa: SIM118
    names = stack.blank_name_map | {
        "JetPt": "pt",
        "JetMass": "mass",
        "JetEta": "eta",
        "JetA": "area",
    }
    names |= {
        "JetPhi": "phi",
        "ptRaw": "pt_raw",
        "massRaw": "mass_raw",
        "METpt": "pt",
        "METphi": "phi",
    }
    names |= {f"UnClusteredEnergyDelta{x}": f"MetUnclustEnUpDelta{x}" for x in "XY"}

    def correct(events):
        jets = events.Jet
        jets["pt_raw"], jets["mass_raw"] = (x * (1 - jets.rawFactor) for x in (jets.pt, jets.mass))
        events["Jet"] = CorrectedJetsFactory(names, stack).build(jets)
        events["MET"] = CorrectedMETFactory(names).build(events.MET, events.Jet)
        return events

    return correct


def test_coffeas_jet_and_met_factories(public_dir, tmp_path):
    events, correct = open_events(public_dir / CMS_FILE), corrector(tmp_path)
    options = {"btag": CMS_BTAG, "met": "MET", "min_jets": 4}
    result = mh.NeutrinoProcessor(prepare=correct, variations="all", **options).process(events)
    names = set(result["events"]["histograms"]["pt"].axes["variation"])
    assert names >= {"JES_jes_up", "JES_jes_down", "MET_UnclusteredEnergy_up"}
    varied = correct(events[:])
    varied["Jet"], varied["MET"] = varied.Jet.JES_jes.down, varied.MET.JES_jes.down
    expected = mh.NeutrinoProcessor(**options).process(varied)
    assert_variation_is(result["events"], "JES_jes_down", expected["events"])
