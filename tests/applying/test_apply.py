"""``apply``: its rows, its many inputs, and its workers."""

import json
import subprocess
import sys

import awkward as ak
import numpy as np
import pytest
import uproot
from io_files import (
    assert_column_is,
    assert_same_rows,
    read_output,
    run_cli,
    sample_columns,
    write_tree,
)

import monster_hep as mh
from monster_hep.errors import InputError


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "out.root"
    mh.apply(mh.sample_path(), path)
    return read_output(path)


@pytest.fixture
def parts(tmp_path):
    """The sample's first 300 entries in three files, the middle one empty."""
    spans = {"a/x.root": (0, 100), "a/y.root": (100, 100), "b/x.root": (100, 300)}
    return [
        write_tree(tmp_path / "in" / name, sample_columns(*span), basket=40)
        for name, span in spans.items()
    ]


def rows_of(whole, start, stop):
    return {name: values[start:stop] for name, values in whole.items()}


@pytest.mark.parametrize("suffix", [".root", ".parquet"])
def test_the_rows_are_those_of_the_python_calls(sample_path, objects, reco, tmp_path, suffix):
    output = tmp_path / f"out{suffix}"
    result = run_cli("apply", sample_path, "-o", output, "--btag", "btag", "--met-resolution", 22)
    assert f"{len(objects['lepton']):,}  reconstructed" in result.output
    rows, neutrino = read_output(output), reco(**objects, met_resolution=22)
    assert_column_is(rows, "Neutrino", neutrino)
    assert_column_is(rows, "NeutrinoW", mh.solve_w_mass(objects["lepton"], objects["met"]))
    np.testing.assert_allclose(rows["Neutrino_dp68"], ak.to_numpy(neutrino.dp68), rtol=1e-4)
    np.testing.assert_array_equal(rows["Neutrino_b_index"], ak.fill_none(neutrino.b_index, -1))
    assert "Neutrino_b_prob" in rows
    assert mh.read_metadata(output)["fingerprint"] == reco.fingerprint
    if suffix == ".root":
        with uproot.open(output) as file:
            assert file.classnames()["Events;1"] == "TTree"


def test_model_and_estimator_options(sample_path, objects, events, tmp_path):
    words = ["--model", "paper", "--estimator", "sample", "--entry-stop", 50, "--chunk-size", 20]
    run_cli("apply", sample_path, "-o", tmp_path / "out.root", *words)
    reco = mh.NeutrinoReconstructor("paper", estimator="sample")
    expected = reco(**objects, event=events.event)[:50]
    assert_column_is(read_output(tmp_path / "out.root"), "Neutrino", expected)


@pytest.mark.parametrize("suffix", [".root", ".parquet"])
def test_a_zero_entry_tree_between_two_files(parts, whole, tmp_path, suffix):
    summary = mh.apply(tmp_path / "in" / "*" / "*.root", tmp_path / f"out{suffix}")
    assert summary.entries == 300
    assert_same_rows(read_output(tmp_path / f"out{suffix}"), rows_of(whole, 0, 300))


def test_a_models_extra_inputs_are_read_by_name(events, objects, tmp_path):
    columns = sample_columns(0, len(events))
    extras = {"Jet_score": columns["Jet_pt"] / 500, "pileup": columns["event"] % 40}
    path, model = write_tree(tmp_path / "in.root", columns | extras), tmp_path / "own.monster"
    mh.train(path, model, read=mh.ReadOptions(extras=tuple(extras)), epochs=1)
    run_cli("apply", path, "-o", tmp_path / "out.root", "--model", model)
    expected = mh.NeutrinoReconstructor(model)(**objects, **extras)
    assert_column_is(read_output(tmp_path / "out.root"), "Neutrino", expected)
    result = run_cli("apply", mh.sample_path(), "-o", tmp_path / "out.root", "--model", model)
    assert "no branch 'Jet_score'" in result.output


@pytest.mark.parametrize("suffix", [".root", ".parquet"])
def test_a_first_chunk_with_no_lepton(whole, tmp_path, suffix):
    columns = sample_columns()
    for name in columns:
        if name.startswith(("Electron", "Muon")):
            columns[name] = ak.concatenate([columns[name][:100, :0], columns[name][100:]])
    path = write_tree(tmp_path / "in.root", columns)
    summary = mh.apply(path, tmp_path / f"out{suffix}", chunk_size=100)
    assert summary.counts == {"ok": 200, "no_lepton": 100}
    rows = read_output(tmp_path / f"out{suffix}")
    assert not rows["Neutrino_valid"][:100].any()
    assert not rows["Neutrino_pt"][:100].any()
    assert_same_rows(rows_of(rows, 100, 300), rows_of(whole, 100, 300))


def test_an_entry_range_with_a_selection(sample_path, tmp_path):
    read = mh.ReadOptions(min_jets=4, min_btags=1)
    mh.apply(sample_path, tmp_path / "all.root", read=read)
    span = {"entry_start": 137, "entry_stop": 411, "chunk_size": 90}
    summary = mh.apply(sample_path, tmp_path / "part.root", read=read, **span)
    assert 0 < summary.counts["ok"] < summary.entries
    expected = rows_of(read_output(tmp_path / "all.root"), 137, 411)
    assert_same_rows(read_output(tmp_path / "part.root"), expected)


def test_damaged_events_are_counted_by_cause(whole, tmp_path):
    columns = sample_columns()
    muon = np.flatnonzero(ak.num(columns["Muon_pt"]))[-1]
    jet = np.flatnonzero(ak.num(columns["Jet_pt"]))[5]
    entry = np.arange(300)
    for name, row in (("MET_pt", 0), ("Jet_eta", jet), ("Muon_pt", muon)):
        columns[name] = columns[name] * np.where(entry == row, np.nan, 1).astype("f4")
    result = run_cli("apply", write_tree(tmp_path / "in.root", columns), "-o", tmp_path / "o.root")
    for line in ("297  reconstructed", "1  bad met", "1  bad jet", "1  bad lepton"):
        assert line in result.output
    good = ~np.isin(entry, (0, jet, muon))
    rows = read_output(tmp_path / "o.root")
    np.testing.assert_array_equal(rows["Neutrino_valid"], good)
    np.testing.assert_allclose(rows["Neutrino_pt"][good], whole["Neutrino_pt"][:300][good], 1e-4)


def test_a_fileset_gives_a_folder_per_dataset(parts, whole, tmp_path):
    fileset = {
        "/TT/Run2/NANOAODSIM": {
            "files": {str(parts[0]): "Events", str(parts[2]): {"object_path": "Events"}}
        },
        "empty": [str(parts[1])],
    }
    (tmp_path / "fileset.json").write_text(json.dumps(fileset), encoding="utf-8-sig")
    run_cli("apply", tmp_path / "fileset.json", "-o", tmp_path / "out", "--format", "parquet")
    spans = {
        "TT/Run2/NANOAODSIM/a/x": (0, 100),
        "TT/Run2/NANOAODSIM/b/x": (100, 300),
        "empty/y": (0, 0),
    }
    for name, span in spans.items():
        assert_same_rows(read_output(tmp_path / "out" / f"{name}.parquet"), rows_of(whole, *span))
    assert len(mh.apply(fileset, tmp_path / "out", file_format="parquet").reused) == 3


def test_a_rerun_keeps_only_outputs_of_the_same_input_model_and_settings(parts, tmp_path):
    def kept(**options):
        return len(mh.apply(parts, tmp_path / "out", **options).reused)

    first = mh.apply(parts, tmp_path / "out")
    first.outputs[0].unlink()
    first.outputs[1].unlink()
    again = mh.apply(parts, tmp_path / "out")
    assert (again.reused, again.counts) == (first.outputs[2:], first.counts)
    write_tree(parts[0], sample_columns(500, 600), basket=40)
    assert kept(chunk_size=70) == 2
    for options in (
        {"read": mh.ReadOptions(min_jets=2)},
        {"read": mh.ReadOptions(met_resolution=30)},
        {"read": mh.ReadOptions(btag="btag:1")},
        {"reco": mh.NeutrinoReconstructor(estimator="unconstrained")},
    ):
        assert kept(**options) == 0
        assert kept() == 0


def test_local_workers_give_the_same_rows(parts, whole, tmp_path):
    mh.apply(parts, tmp_path / "out.root", workers=2, chunk_size=30)
    assert_same_rows(read_output(tmp_path / "out.root"), rows_of(whole, 0, 300))


def test_a_dask_cluster_gives_the_same_rows(parts, whole, tmp_path):
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **settings) as cluster:
        words = ["--scheduler", cluster.scheduler_address, "--chunk-size", 40]
        result = run_cli("apply", *parts, "-o", tmp_path / "out.root", *words)
    assert result.exit_code == 0, result.output
    assert_same_rows(read_output(tmp_path / "out.root"), rows_of(whole, 0, 300))


def test_apply_imports_neither_torch_nor_coffea(sample_path, tmp_path):
    script = (
        "import sys; from monster_hep.cli import main; main(standalone_mode=False);"
        "print(sorted({'onnxruntime', 'torch', 'coffea', 'hist', 'matplotlib'} & set(sys.modules)))"
    )
    words = [sys.executable, "-c", script, "apply", sample_path, "-o", tmp_path / "out.root"]
    output = subprocess.run(words, check=True, capture_output=True, text=True).stdout
    assert output.splitlines()[-1] == "['onnxruntime']"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "workers"),
        ({"entry_start": 5, "entry_stop": 2}, "entry_stop"),
        ({"file_format": "csv"}, "'root' or 'parquet'"),
        ({"file_format": "parquet"}, "is not parquet"),
    ],
)
def test_bad_arguments(sample_path, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        mh.apply(sample_path, tmp_path / "out.root", **options)
