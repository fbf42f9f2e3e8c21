"""A miniature of every study, through the command."""

import json
import re
from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from click.testing import CliRunner

import monster_hep as mh
from benchmarks.studies import __main__ as command
from benchmarks.studies.headline import geometric_median
from benchmarks.studies.plan import plan

PROTOCOL = ("--epochs", 1, "--seeds", 1, "--scan-epochs", 1, "--scan-seeds", 1)
ON_PROCESSES = ("processes", "sculpting", "steadiness", "resonances", "top_peaks")
OTHERS = ("public", "top_public", "dilepton", "lepton_jets", "chi_square")
NUMBER = re.compile(r"\| -?\d")


def run(*arguments):
    threads = torch.get_num_threads()
    with torch.random.fork_rng():
        result = CliRunner().invoke(command.main, list(map(str, arguments)), catch_exceptions=False)
    torch.set_num_threads(threads)
    return result


@pytest.fixture(scope="module")
def small(sample_path, tmp_path_factory):
    """A few events in the layout of the paper's data set."""
    read = mh.ReadOptions(btag="btag", min_jets=4, min_btags=2)
    sample = mh.evaluate(sample_path, read=read, models="default").comparison.sample

    truth = np.pad(sample.truth.T, ((0, 0), (0, 1)))

    def table(vectors, **columns):
        pt, eta, phi, mass = np.moveaxis(vectors, -1, 0)[:4]
        columns |= {"pt": pt, "eta": eta, "phi": phi, "energy": np.hypot(pt * np.cosh(eta), mass)}
        return np.rec.fromarrays(list(columns.values()), names=list(columns))[:150]

    path = tmp_path_factory.mktemp("studies") / "train.h5"
    with h5py.File(path, "w") as file:
        file["delphes/leptons"] = table(sample.lepton, type=np.zeros(len(truth)))
        file["delphes/jets"] = table(sample.jets, is_tagged=sample.jets[..., 4])
        file["delphes/truth_neutrinos"] = table(truth)
        file["delphes/MET"] = table(truth, MET=sample.met[:, 0])
    return path


@pytest.fixture(scope="module")
def trained(small):
    folder = small.parent / "trained"
    result = run("train", small, "-o", folder, *PROTOCOL, "--parallel", 2)
    assert result.exit_code == 0, result.output
    return folder


@pytest.fixture
def measure(sample_path, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.studies.bench.TIMING_SECONDS", 0)
    monkeypatch.setattr("benchmarks.studies.bench.TIMING_ROUNDS", 1)

    def measure(study, *options):
        inputs = ("--test", sample_path, "--btag", "btag")
        inputs += () if "--max-events" in options else ("--max-events", 40)
        result = run("measure", study, *inputs, "-o", tmp_path / "out", *options)
        assert result.exit_code == 0, result.output
        text = (tmp_path / "out" / f"{study}.md").read_text("utf-8")
        assert NUMBER.search(text)
        assert not re.search(r"\b(nan|inf)\b", text)
        return text

    return measure


def test_training_saves_every_run_and_does_not_repeat_it(trained, small):
    runs = json.loads((trained / "runs.json").read_text())
    planned = plan(epochs=1, seeds=1, scan_epochs=1, scan_seeds=1, batch_size=128)
    assert set(runs) == {each.name for each in planned}
    assert all(np.isfinite(list(each["figures"]["kept"].values())).all() for each in runs.values())
    assert run("train", small, "-o", trained, *PROTOCOL).output == ""


def test_one_failing_run_spares_the_others(small, tmp_path, monkeypatch):
    def with_a_diverging_run(**protocol):
        good = next(each for each in plan(**protocol) if each.group == "ablation")
        recipe = replace(good.recipe, learning_rate=1e30, epochs=3)
        return [replace(good, label="diverges", recipe=recipe), good]

    monkeypatch.setattr(command, "plan", with_a_diverging_run)
    result = run("train", small, "-o", tmp_path, *PROTOCOL)
    assert result.exit_code == 1
    assert "runs failed: ablation, diverges" in result.output
    assert list(json.loads((tmp_path / "runs.json").read_text())) == ["ablation, Default, seed 0"]


@pytest.mark.parametrize("study", sorted(command.STUDIES.keys() - {*OTHERS, *ON_PROCESSES}))
def test_study(measure, trained, study):
    assert measure(study, "--trained", trained).count("\n| ") > 2


def test_public_files(measure, public_dir):
    assert "SPANet ttH | 40 |" in measure("public", "--public", public_dir)
    assert "| 401 | 401 |" in measure("top_public", "--public", public_dir)


def test_the_lepton_jets_studies(measure):
    assert "Pseudo-top" in measure("lepton_jets")
    centre = re.search(r"hadronic_w \| (\S+)", measure("chi_square", "--max-events", 600))[1]
    assert float(centre) == pytest.approx(80, abs=4)


def test_nu2_flows_trains_and_is_compared(measure, tmp_path):
    pairs = mh.sample_path("dilepton")
    result = run("nu2flows", pairs, "-o", tmp_path / "trained", "--epochs", 3)
    first, *_, last = (float(line.split()[-1]) for line in result.output.splitlines())
    assert first < last
    (tmp_path / "pair_ttbar_test.root").symlink_to(pairs)
    text = measure("dilepton", "--samples", tmp_path, "--trained", tmp_path / "trained")
    assert "nu2-Flows, a draw" in text


def test_spanet_trains_and_is_compared(measure, sample_path, tmp_path):
    pytest.importorskip("spanet")
    options = ("-o", tmp_path / "trained", "--minutes", 0.01)
    assert run("spanet", sample_path, *options).exit_code == 0
    assert "spanet: all jets right" in measure("lepton_jets", "--trained", tmp_path / "trained")


@pytest.mark.parametrize("study", ON_PROCESSES)
def test_study_on_every_process(measure, study, data_dir):
    text = measure(study, "--samples", data_dir / "processes", "--max-events", 2000)
    if study == "sculpting":
        slope = float(re.search(r"True neutrino \| (\S+)", text)[1])
        assert slope == pytest.approx(0.95, abs=0.15)


def test_a_study_names_the_option_that_it_lacks(sample_path, tmp_path):
    result = run("measure", "scan", "--test", sample_path, "-o", tmp_path)
    assert result.exit_code == 1
    assert "needs --trained" in result.output


def test_geometric_median_ignores_an_outlier():
    draws = torch.tensor([[50.0, 50, 50, 900], [1, 1, 1, -3], [0.5, 0.5, 0.5, 2]]).unsqueeze(-1)
    assert geometric_median(draws)[:, 0].tolist() == pytest.approx([50, 1, 0.5], abs=0.5)
