"""Every stored variation from one pass equals a nominal run on its branches."""

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea_jobs import open_events
from io_files import assert_same_rows, read_output, run_cli, write_tree
from ntuples import reconstructed

import monster_hep as mh
from benchmarks.ntuples import analysistop, post_processed, shifts, with_suffixes
from monster_hep.inference.runtimes.onnx_cpu import OnnxRuntime

READ = mh.ReadOptions(min_jets=3, top_mass=173)


@pytest.fixture(scope="module")
def columns():
    return reconstructed(300)


@pytest.fixture(scope="module", params=[post_processed, with_suffixes], ids=["nanoaod", "atlas"])
def files(request, columns, tmp_path_factory):
    folder, (stored, plain) = tmp_path_factory.mktemp("varied"), request.param(columns)
    tree = "Events" if request.param is post_processed else "reco"
    apart = {name: write_tree(folder / f"{name}.root", each, tree) for name, each in plain.items()}
    return write_tree(folder / "all.root", stored, tree, basket=100), apart


def applied(path, output, **options):
    mh.apply(path, output, **{"read": READ} | options)
    return read_output(output)


def of_variation(rows, name, like):
    suffix = f"_{name}" if name != "nominal" else "_NOSYS" * any("_NOSYS" in x for x in rows)
    return {key: rows[key + suffix] for key in like if "_" in key}


@pytest.mark.parametrize("model", ["default", "lepton_jets"])
def test_each_equals_a_run_on_its_own_branches(files, model, tmp_path):
    (path, apart), reco = files, mh.NeutrinoReconstructor(model)
    rows = applied(path, tmp_path / "all.root", reco=reco, variations="all", chunk_size=130)
    assert len(apart) == 21
    selected = set()
    for name, single in apart.items():
        expected = applied(single, tmp_path / f"{name}.root", reco=reco)
        expected = {key: values for key, values in expected.items() if "_" in key}
        assert_same_rows(of_variation(rows, name, expected), expected, atol=0.02)
        selected.add(expected[f"{reco.signature.collection}_valid"].sum())
    assert len(rows) == 3 + 21 * len(expected)
    assert len(selected) > 3
    assert min(selected) > 200


def test_untouched_events_and_branches_cost_nothing(files, columns, tmp_path, monkeypatch):
    answered, read = [], []
    run, array = OnnxRuntime.run, uproot.TBranch.array
    monkeypatch.setattr(OnnxRuntime, "run", lambda *x: answered.append(x[2].shape[1]) or run(*x))
    monkeypatch.setattr(
        uproot.TBranch, "array", lambda x, **k: read.append(x.name) or array(x, **k)
    )
    patterns = ["*[mM][uU][oO][nN]*[uU]p", "*[hH][aA][rR][dD]*[uU]p"]
    rows = applied(files[0], tmp_path / "out.root", read=None, variations=patterns)
    assert sum(name.startswith("Neutrino_valid") for name in rows) == 3
    muons, hard = ak.count(columns["Muon_pt"]), ak.any(columns["Jet_pt"] > 200, axis=1)
    soft = ak.any(columns["Jet_pt"] <= 26, axis=1) * ("Neutrino_valid_NOSYS" in rows)
    assert sum(answered) == 300 + muons + ak.count_nonzero(hard | (soft > 0))
    inputs = [name for name in read if not name.startswith("Neutrino")]
    assert max(inputs.count(name) for name in inputs if "_" in name) == 1


def test_workers_parquet_and_the_schema(files, tmp_path):
    path, apart = files
    rows = applied(path, tmp_path / "one.root", read=None, variations="all")
    words = ["--variations", "all", "--workers", 2, "--chunk-size", 100]
    printed = run_cli("apply", path, "-o", tmp_path / "two.parquet", *words).output
    assert_same_rows(read_output(tmp_path / "two.parquet"), rows, atol=0.02)
    name = list(apart)[-4]  # a softer lepton, so that some events go
    assert name in printed
    events = open_events(tmp_path / "one.root")
    varied, valid = events[f"Neutrino_{name}"], rows[f"Neutrino_valid_{name}"]
    assert ak.count(events.Neutrino.pt) == 300 > ak.count(varied.pt) == valid.sum()
    np.testing.assert_array_equal(ak.drop_none(varied.eta), rows[f"Neutrino_eta_{name}"][valid])
    assert ak.all((varied + events.Neutrino).pt > 0)


def test_names_that_match_nothing_and_files_that_differ(files, sample_path, tmp_path):
    with pytest.raises(mh.InputError, match=r"no variation 'jer\*'.*there are \w+"):
        mh.apply(files[0], tmp_path / "a.root", variations="jer*")
    assert "variations: none found" in str(
        mh.apply(sample_path, tmp_path / "a.root", variations="all")
    )
    fileset = {"simulation": [str(files[0])], "data": [str(files[1]["nominal"])]}
    with pytest.raises(mh.InputError, match=r"differ in their (MET|variations)"):
        mh.apply([*fileset["simulation"], *fileset["data"]], tmp_path / "b.root", variations="all")
    with pytest.raises(mh.InputError, match="write to a folder"):
        mh.apply(fileset, tmp_path / "b.root", variations="all")
    assert not (tmp_path / "b.root").exists()
    assert not mh.apply(fileset, tmp_path / "out", variations="all").reused
    assert len(mh.apply(fileset, tmp_path / "out", variations="all").reused) == 2
    assert not mh.apply(fileset, tmp_path / "out").reused


def test_met_follows_jets_that_are_stored_without_one(columns, tmp_path):
    varied = shifts(columns)["jesTotal", "up"]
    stored = columns | {f"{name}_jesUp": varied[name] for name in ("Jet_pt", "Jet_mass")}
    path, output = write_tree(tmp_path / "a.root", stored), tmp_path / "out.root"
    assert "MET follows the jets in: jesUp" in str(
        mh.apply(path, output, read=READ, variations="all")
    )
    expected = applied(write_tree(tmp_path / "b.root", columns | varied), tmp_path / "plain.root")
    expected = {key: values for key, values in expected.items() if "_" in key}
    assert_same_rows(of_variation(read_output(output), "jesUp", expected), expected, atol=0.05)


def test_a_layout_that_reads_the_uncorrected_jets_is_refused(columns, tmp_path):
    path = write_tree(tmp_path / "a.root", post_processed(columns)[0])
    (layout := tmp_path / "layout.toml").write_text('base = "nanoaod"\ncorrected = []')
    with pytest.raises(mh.InputError, match="variations are of Jet_pt_nom"):
        mh.apply(path, tmp_path / "out.root", read=mh.ReadOptions(layout=layout), variations="all")


@pytest.mark.parametrize("workers", [1, 2])
def test_a_tree_for_each_variation_gets_a_tree(columns, workers, tmp_path):
    def some(tree, step):
        return {name: values[np.arange(300) % step > 0] for name, values in tree.items()}

    changes = shifts(columns)
    trees = {
        "JET_JES__1up": some(analysistop(columns | changes["jesTotal", "up"]), 11),
        "MUON_SCALE__1down": some(analysistop(columns | changes["scaleMuon", "down"]), 3),
        "EMPTY__1up": some(analysistop(columns), 1),
    }
    others = dict.fromkeys(("nominal_Loose", "particleLevel"), analysistop(columns))
    others["sumWeights"] = {"totalEventsWeighted": [1.0]}
    path = write_tree(
        tmp_path / "a.root", some(analysistop(columns), 7), "nominal", 50, **trees, **others
    )
    assert mh.inspect(path).variations == list(trees)
    options = {"read": READ, "variations": "all", "chunk_size": 60, "workers": workers}
    mh.apply(path, tmp_path / "out.root", **options)
    assert mh.apply(path, tmp_path / "out.root", **options).reused
    with uproot.open(tmp_path / "out.root") as file:
        assert set(file.keys(cycle=False)) == {"Events", "monster_hep", *trees}
        for name in trees:
            expected = applied(f"{path}:{name}", tmp_path / f"{name}.root")
            assert_same_rows(file[name].arrays(library="np"), expected, atol=0.02)
    with pytest.raises(mh.InputError, match="need a ROOT file"):
        mh.apply(path, tmp_path / "out.parquet", variations="all")
