"""ATLAS's ntuples give what the same events give as NanoAOD."""

import awkward as ak
import numpy as np
import pytest
from io_files import assert_same_rows, read_events, read_output, sample_columns, write_tree
from ntuples import partons, reconstructed

import monster_hep as mh
from benchmarks.ntuples import analysistop, topcptoolkit
from monster_hep.analysis.streaming import iterate_events
from monster_hep.io import joined

EVENTS = 300
ANALYSISTOP = (
    "MC_{top}_afterFSR_{field}",
    "MC_b_from_{top}_{field}",
    "MC_Wdecay{number}_from_{top}_{field}",
)
TOPCPTOOLKIT = (
    "Ttbar_MC_{top}_afterFSR_{field}",
    "Ttbar_MC_b_afterFSR_from_{top}_{field}",
    "Ttbar_MC_Wdecay{number}_afterFSR_from_{top}_{field}",
)


def open_data(columns, year):
    unit, tree = (1000, "mini") if year == 2020 else (1, "analysis")
    plain = {
        k: x * (unit / 1000) if k.endswith(("_pt", "_e", "_met")) else x
        for k, x in analysistop(columns).items()
    }
    energy, factor = ("E", "scaleFactor") if year == 2020 else ("e", "ScaleFactor")
    found = {
        k: plain[k] for k in ("eventNumber", "runNumber", "jet_pt", "jet_eta", "jet_phi", "met_phi")
    }
    found |= {
        f"jet_{energy}": plain["jet_e"],
        "met_et" if year == 2020 else "met": plain["met_met"],
    }
    plain |= {
        "el_type": ak.full_like(plain["el_pt"], 11),
        "mu_type": ak.full_like(plain["mu_pt"], 13),
    }
    for name in ("pt", "eta", "phi", "e", "charge", "type"):
        both = ak.concatenate([plain[f"el_{name}"], plain[f"mu_{name}"]], axis=1)
        found[f"lep_{energy if name == 'e' else name}"] = both
    tagged = columns["Jet_btag"]
    found |= (
        {"jet_MV2c10": 0.8 + 0.05 * tagged} if year == 2020 else {"jet_btag_quantile": 3 + tagged}
    )
    factors = (
        "ELE",
        "MUON",
        "LepTRIGGER",
        "PILEUP",
        *(("BTAG",) if year == 2020 else ("FTAG", "JVT")),
    )
    found |= {f"{factor}_{name}": np.full(EVENTS, 1.1) for name in factors}
    return tree, found | {"mcWeight": np.full(EVENTS, -2.0), f"{factor}_TAU": np.zeros(EVENTS)}


def applied(path, output, **options):
    mh.apply(path, output, read=mh.ReadOptions(**options))
    return read_output(output)


@pytest.fixture(scope="module")
def columns():
    return reconstructed(EVENTS)


@pytest.fixture(scope="module")
def expected(columns, tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    rows = applied(write_tree(folder / "nano.root", columns), folder / "out.root")
    return {name: values for name, values in rows.items() if name != "luminosityBlock"}


@pytest.mark.parametrize(
    "layout", ["analysistop", "topcptoolkit", "atlas_opendata_2020", "atlas_opendata_2025"]
)
def test_each_is_found_and_read_with_its_weights(layout, columns, expected, tmp_path):
    plain = analysistop(columns)
    names = ("mc", "pileup", "leptonSF", "jvt", "bTagSF_DL1r_77")
    weight = np.prod([plain[f"weight_{name}"] for name in names], axis=0)
    tree, branches = (
        ("nominal", plain) if layout == "analysistop" else ("reco", topcptoolkit(columns))
    )
    if "opendata" in layout:
        (tree, branches), weight = (
            open_data(columns, int(layout[-4:])),
            -2 * 1.1 ** (5 + ("25" in layout)),
        )
    path = write_tree(tmp_path / "ntuple.root", branches, tree)
    found = mh.inspect(path)
    assert (found.layout, found.choose, found.selected) == (layout, [], EVENTS)
    rows = applied(path, tmp_path / "out.root")
    if layout == "topcptoolkit":  # its jets are stored the other way round
        last = ak.to_numpy(ak.num(columns["Jet_pt"])) - 1
        rows["Neutrino_b_index"] = np.where(
            rows["Neutrino_b_valid"], last - rows["Neutrino_b_index"], -1
        )
    assert_same_rows({name: rows[name] for name in expected}, expected, atol=0.02)
    np.testing.assert_allclose(read_events(path)[0].weight, weight, equal_nan=False)
    assert read_events(path, weight="none")[0].weight is None


def test_open_datas_triggers_pile_up_and_collision_data(columns, tmp_path):
    tree, branches = open_data(columns, 2020)
    number = np.arange(EVENTS)
    branches |= {"trigE": number % 2 == 0, "trigM": number % 3 == 0, "mcWeight": np.zeros(EVENTS)}
    branches["jet_jvt"] = ak.zeros_like(branches["jet_pt"])
    (events,) = read_events(write_tree(tmp_path / "data.root", branches, tree))
    np.testing.assert_array_equal(events.status == 0, (number % 2 == 0) | (number % 3 == 0))
    kept = (branches["jet_pt"] >= 6e4) | (abs(branches["jet_eta"]) >= 2.4)
    np.testing.assert_array_equal(events.jets["pt"] > 0, ak.ravel(kept))
    assert set(events.weight) == {1}


def test_a_choice_of_tagger_brings_its_weight(columns, tmp_path):
    branches = analysistop(columns)
    branches["jet_isbtagged_DL1r_60"] = branches["jet_isbtagged_DL1r_77"]
    path = write_tree(tmp_path / "a.root", branches, "nominal")
    assert mh.inspect(path).choose == ["a tagger"]
    with pytest.raises(mh.InputError, match="from: isbtagged_DL1r_77, isbtagged_DL1r_60"):
        read_events(path)
    assert (
        mh.inspect(path, read=mh.ReadOptions(btag="isbtagged_DL1r_60")).weights[-1].endswith("r_60")
    )


@pytest.mark.parametrize("model", ["default", "lepton_jets", "dilepton"])
@pytest.mark.parametrize("tool", ["analysistop", "topcptoolkit", "topcptoolkit, in reco"])
def test_truth_is_joined_by_event_number(tool, model, tmp_path, monkeypatch):
    monkeypatch.setattr(joined, "_BLOCK", 128)
    state = "dilepton" if model == "dilepton" else "lepton_jets"
    signature, sample = mh.NeutrinoReconstructor(model).signature, mh.sample_path(state)
    columns = sample_columns(0, EVENTS, sample)
    truth = partons(500, *(ANALYSISTOP if tool == "analysistop" else TOPCPTOOLKIT), state)
    tree, reco = (
        ("nominal", analysistop(columns))
        if tool == "analysistop"
        else ("reco", topcptoolkit(columns))
    )
    known = np.arange(EVENTS) > (9 if "reco" not in tool else -1)
    if "reco" in tool:
        path = write_tree(
            tmp_path / "a.root", {k: x[:EVENTS] for k, x in truth.items()} | reco, tree
        )
    else:  # in another order, with further events, without the first five and with five twice
        order = np.random.default_rng(0).permutation([*range(5, 500), *range(5, 10)])
        path = write_tree(
            tmp_path / "a.root", reco, tree, truth={k: x[order] for k, x in truth.items()}
        )
    chunks = list(iterate_events(path, mh.ReadOptions(truth="auto"), signature, 110))
    expected = next(iterate_events(sample, mh.ReadOptions(truth="auto"), signature, EVENTS)).truth
    found = {key: np.concatenate([each.truth[key] for each in chunks]) for key in chunks[0].truth}
    for vector in signature.vectors:
        assert np.isnan(found[f"{vector}_pt"][~known]).all()
        for key in (f"{vector}_{part}" for part in ("pt", "eta", "phi", "mass")):
            np.testing.assert_allclose(
                found[key][known], expected[key][known], 1e-5, equal_nan=False
            )
    for index in signature.named("jet"):
        wanted, last = expected[index], ak.to_numpy(ak.num(columns["Jet_pt"])) - 1
        wanted = np.where(wanted < 0, -1, last - wanted) if tree == "reco" else wanted
        np.testing.assert_array_equal(found[index], np.where(known, wanted, -1))
    assert mh.inspect(path, model=model).with_truth == known.sum()
