"""NeutrinoProcessor in one process: its rows, histograms, files and errors."""

import pickle
from dataclasses import replace

import awkward as ak
import numpy as np
import pytest
import uproot
import vector
from coffea.nanoevents import DelphesSchema, NanoEventsFactory
from coffea.processor import IterativeExecutor, Runner
from coffea_jobs import (
    CMS_BTAG,
    CMS_FILE,
    assert_same_histograms,
    assert_same_rows,
    open_events,
    run,
)
from io_files import sample_columns, write_tree

import monster_hep as mh
from monster_hep.errors import InputError, MonsterError


def own_objects(events):
    """Muon events only, with weights of both signs."""
    return mh.Objects(
        lepton=ak.firsts(events.Muon),
        jets=events.Jet,
        met=events.MET,
        btag=events.Jet.btag,
        truth=ak.mask(events.GenNu, events.event % 5 > 0),
        weight=np.cos(events.MET.phi) + 0.5,
    )


def process(events, reco, **options):
    return mh.NeutrinoProcessor(reco, **options).process(events)["events"]


@pytest.fixture
def fresh(sample_path):
    return open_events(sample_path)


@pytest.fixture(scope="module")
def whole(reco, sample_path):
    return run(mh.NeutrinoProcessor(reco, btag="btag"), sample_path)


def test_rows_are_those_of_the_bare_calls(whole, reco, fresh, objects):
    rows = whole["rows"].to_awkward()
    results = {
        "Neutrino": reco(**objects),
        "NeutrinoW": mh.solve_w_mass(objects["lepton"], objects["met"]),
    }
    for prefix, result in results.items():
        names = [name for name in result.fields if name != "charge"]
        expected = ak.zip({f"{prefix}_{name}": result[name] for name in names})
        expected = expected[~ak.is_none(result.b_index)] if prefix == "Neutrino" else expected
        found = rows[rows.Neutrino_b_index >= 0] if prefix == "Neutrino" else rows
        assert_same_rows(found[expected.fields], expected)
    assert {"Neutrino_dp68", "Neutrino_b_prob"} < set(rows.fields)
    for name in ("run", "luminosityBlock", "event"):
        assert rows[name].tolist() == fresh[name].tolist()
    assert whole["counts"] == {"ok": len(fresh)}
    assert whole["fingerprints"] == {reco.fingerprint}


def test_weighted_histograms_agree_with_vector_and_numpy(reco, fresh):
    result = process(fresh, reco, select=own_objects)
    rows, objects = result["rows"].to_awkward(), own_objects(fresh)
    keep = ak.to_numpy(rows.Neutrino_valid)
    assert keep.tolist() == (ak.num(fresh.Muon) == 1).tolist()
    assert result["sum_of_weights"] == pytest.approx(ak.sum(objects.weight), rel=1e-5)

    def vectors(source, prefix="", mass=0.0):
        fields = {n: np.asarray(source[prefix + n][keep], float) for n in ("pt", "eta", "phi")}
        return vector.array(fields | {"mass": np.full(keep.sum(), mass)})

    lepton, truth = vectors(objects.lepton, mass=0.10566), vectors(fresh.GenNu)
    weight, known = ak.to_numpy(objects.weight)[keep], ak.to_numpy(fresh.event % 5 > 0)[keep]
    methods = {"network": vectors(rows, "Neutrino_"), "baseline": vectors(rows, "NeutrinoW_")}
    for method, nu in (methods | {"truth": truth}).items():
        expected = {n: getattr(nu, n) for n in ("pt", "eta", "phi", "energy", "pz")}
        if method != "truth":
            expected |= {f"delta_{n}": x - getattr(truth, n) for n, x in expected.items()}
            expected |= {"delta_phi": nu.deltaphi(truth), "delta_p": (nu - truth).p}
        for name, values in (expected | {"w_mass": (lepton + nu).mass}).items():
            histogram = result["histograms"][name][method, :]
            used = known if method == "truth" or name.startswith("delta") else slice(None)
            edges = histogram.axes[0].edges
            sums, _ = np.histogram(values[used], edges, weights=weight[used].astype(float))
            np.testing.assert_allclose(histogram.values(), sums, atol=1e-4, err_msg=name)
            held = weight[known] if name.startswith("delta") else weight
            assert histogram.sum(flow=True).variance == pytest.approx(np.sum(held**2), rel=1e-5)


def test_added_columns_add_to_the_lepton(reco, fresh, whole):
    objects = mh.NeutrinoProcessor(reco, btag="btag").add_columns(fresh)
    np.testing.assert_allclose(fresh.Neutrino.pt, whole["rows"].to_awkward().Neutrino_pt, 1e-5)
    real = ~fresh.NeutrinoW.is_complex
    np.testing.assert_allclose((objects.lepton + fresh.NeutrinoW).mass[real], 80.38, atol=0.5)
    jet = ak.firsts(fresh.Jet)
    top = objects.lepton + fresh.Neutrino + jet
    assert ak.max(abs(top.pz - objects.lepton.pz - fresh.Neutrino.pz - jet.pz)) < 0.01


def test_damaged_events_are_counted_by_cause_and_left_out(reco, fresh):
    first = np.arange(len(fresh))

    def damaged(events):
        objects = mh.select_objects(events, btag="btag")
        jets = ak.with_field(objects.jets, objects.jets.pt * np.where(first == 0, np.nan, 1), "pt")
        met = ak.zip({"pt": np.where(first == 1, np.inf, events.MET.pt), "phi": events.MET.phi})
        weight = np.where(first == 2, np.nan, 2.0)
        lepton = objects.lepton.mask[first != 3]
        return replace(objects, lepton=lepton, jets=jets, met=met, weight=weight)

    result = process(fresh, reco, select=damaged)
    causes = dict.fromkeys(["bad_jet", "bad_met", "bad_weight", "no_lepton"], 1)
    assert result["counts"] == {"ok": len(fresh) - 4, **causes}
    for method in ("network", "baseline"):
        assert result["histograms"]["pt"][method, :].sum(flow=True).value == 2 * (len(fresh) - 4)


@pytest.mark.parametrize("part", ["none", "one", "false mask", "muons"])
def test_small_and_lopsided_chunks(reco, fresh, whole, part):
    choice = {
        "none": slice(0),
        "one": slice(1),
        "false mask": np.zeros(len(fresh), bool),
        "muons": ak.num(fresh.Electron) == 0,
    }[part]
    result = process(fresh[choice], reco, btag="btag")
    found, expected = result["rows"].to_awkward(), whole["rows"].to_awkward()[choice]
    assert found.type == expected.type
    assert_same_rows(*(ak.without_field(rows, "entry") for rows in (found, expected)))
    assert result["histograms"]["pt"]["network", :].sum(flow=True).value == len(expected)


def test_results_and_used_processors_survive_plain_pickle(reco, fresh, whole):
    processor = mh.NeutrinoProcessor(reco, btag="btag", keep_rows=False)
    assert "rows" not in processor.process(fresh)["events"]
    again = pickle.loads(pickle.dumps(processor)).process(fresh)["events"]
    assert_same_histograms(again["histograms"], pickle.loads(pickle.dumps(whole))["histograms"])


@pytest.mark.parametrize("file_format", ["root", "parquet"])
def test_files_line_up_with_the_input_and_reopen_as_vectors(
    reco, fresh, sample_path, tmp_path, file_format
):
    options = {"btag": "btag", "min_jets": 4}
    processor = mh.NeutrinoProcessor(reco, output=tmp_path, file_format=file_format, **options)
    files = run(processor, sample_path, chunksize=700, dataset="/TT/Run3/NANOAODSIM")["files"]
    assert sorted(map(str, tmp_path.glob("*/*"))) == files
    assert {mh.read_metadata(path)["fingerprint"] for path in files} == {reco.fingerprint}

    if file_format == "root":
        parts = [open_events(path) for path in files]
    else:
        parts = [
            NanoEventsFactory.from_parquet(path, schemaclass=mh.NeutrinoSchema).events()
            for path in files
        ]
    friend = ak.concatenate(parts)
    assert friend.entry.tolist() == list(range(len(fresh)))
    mh.NeutrinoProcessor(reco, **options).add_columns(fresh)
    assert 0 < ak.count(friend.Neutrino.pt) < len(fresh)
    assert friend.Neutrino.b_index.tolist() == fresh.Neutrino.b_index.tolist()
    muon = ak.firsts(fresh.Muon)
    for name in ("Neutrino", "NeutrinoW"):
        found = ak.zip({"pz": (muon + friend[name]).pz, "valid": ~ak.is_none(friend[name])})
        expected = ak.zip({"pz": muon.pz + fresh[name].pz, "valid": ~ak.is_none(fresh[name])})
        assert_same_rows(found, expected)


def test_a_reopened_event_without_jets_has_no_b_index(fresh, sample_path, tmp_path):
    mh.apply(sample_path, tmp_path / "friend.root")
    b_index = open_events(str(tmp_path / "friend.root")).Neutrino.b_index
    assert ak.any(ak.is_none(b_index))
    assert ak.is_none(b_index).tolist() == (ak.num(fresh.Jet) == 0).tolist()


def test_inputs_of_one_name_and_an_empty_file_between(reco, sample_path, tmp_path, whole):
    paths = [tmp_path / folder / "tree.root" for folder in "abc"]
    for path in paths:
        path.parent.mkdir()
        write_tree(path, sample_columns(0, 2000))
    with uproot.open(sample_path) as source, uproot.recreate(paths[1]) as file:
        branches = source["Events"].arrays(filter_name="/^[^n]/", how="zip", entry_stop=1)
        file.mktree("Events", {name: branches[name].type.content for name in branches.fields})
    result = run(mh.NeutrinoProcessor(reco, btag="btag", output=tmp_path / "out"), *paths)
    assert result["counts"]["ok"] == 2 * whole["counts"]["ok"]
    assert len(set(result["files"])) == 2


def test_a_chunk_without_any_lepton_is_written(reco, sample_path, tmp_path):
    processor = mh.NeutrinoProcessor(reco, btag="btag", min_jets=99, output=tmp_path)
    (path,) = run(processor, sample_path)["files"]
    assert ak.is_none(open_events(path).Neutrino).tolist() == [True] * len(open_events(sample_path))


@pytest.mark.filterwarnings("ignore:Performed attempt")
def test_skipbadfiles_does_not_swallow_a_failed_write(reco, sample_path, tmp_path):
    processor = mh.NeutrinoProcessor(reco, btag="btag", output=tmp_path / "taken")
    (tmp_path / "taken").touch()
    with pytest.raises(Exception, match="cannot write") as caught:
        run(processor, sample_path, skipbadfiles=True)
    assert isinstance(caught.value.__cause__, MonsterError)


def test_checkpoints_of_another_estimator_are_refused(reco, sample_path, tmp_path):
    checkpointing = pytest.importorskip("coffea.processor.checkpointer")
    checkpointer = checkpointing.SimpleCheckpointer(str(tmp_path), verbose=False)
    run(mh.NeutrinoProcessor(reco, btag="btag"), sample_path, checkpointer=checkpointer)
    other = mh.NeutrinoProcessor(mh.NeutrinoReconstructor(estimator="component"), btag="btag")
    with pytest.raises(InputError, match="checkpoint folder"):
        run(other, sample_path, checkpointer=checkpointer)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select": lambda events: own_objects(events[:5])}, "ak.mask"),
        ({"select": lambda events: replace(own_objects(events), weight=[1.0])}, "weight has 1"),
        ({"select": own_objects, "btag": "btag"}, "drop btag"),
        ({"btag": "btag", "weight": "typo"}, "typo"),
        ({"btag": "btag", "truth": "Typo"}, "Typo"),
        ({"btag": "btag", "file_format": "csv"}, "csv"),
        ({"btag": "btag", "output": "unused"}, "use a Runner"),
    ],
)
def test_bad_calls_name_the_fix(reco, fresh, options, message):
    with pytest.raises(InputError, match=message):
        process(fresh, reco, **options)


def test_a_misspelt_option_fails_before_the_job_starts(reco):
    with pytest.raises(TypeError, match="min_jet"):
        mh.NeutrinoProcessor(reco, min_jet=4)


def test_simulation_and_data_share_a_processor(reco, public_dir):
    processor = mh.NeutrinoProcessor(reco, btag="btagDeepB:0.5")
    data = run(processor, public_dir / "cms_nanoaod_data.root")
    assert data["histograms"]["pt"]["network", :].sum(flow=True).value == data["counts"]["ok"] > 0
    assert data["histograms"]["delta_p"].sum(flow=True).value == 0

    simulation = run(mh.NeutrinoProcessor(reco, btag=CMS_BTAG), public_dir / CMS_FILE)
    weight = open_events(public_dir / CMS_FILE).genWeight
    selected = ak.sum(weight[simulation["rows"].to_awkward().Neutrino_valid])
    filled = {name: h["network", :].sum(flow=True) for name, h in simulation["histograms"].items()}
    assert filled["pt"].value == pytest.approx(selected, rel=1e-5)
    assert 0.5 * selected < filled["delta_p"].value < selected


def test_delphes_events(reco, data_dir):
    fileset = {"delphes": {"files": {str(data_dir / "delphes.root"): "Delphes"}}}
    runner = Runner(IterativeExecutor(status=False), schema=DelphesSchema)
    rows = runner(fileset, mh.NeutrinoProcessor(reco))["delphes"]["rows"].to_awkward()
    met = uproot.open(data_dir / "delphes.root")["Delphes/MissingET.MET"].array()[:, 0]
    valid = rows.NeutrinoW_valid
    assert ak.sum(valid) > 20
    np.testing.assert_allclose(rows.NeutrinoW_pt[valid], met[valid], rtol=1e-5)
