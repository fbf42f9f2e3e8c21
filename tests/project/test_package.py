"""The light install, the version, and the tutorial."""

import re
import subprocess
import sys
from importlib.metadata import requires, version
from pathlib import Path

import nbformat
import pytest
from io_files import run_cli
from nbclient import NotebookClient

import monster_hep as mh

ROOT = Path(__file__).parents[2]
WITHOUT_TORCH = """
import sys
sys.modules["torch"] = sys.modules["onnxscript"] = None
import monster_hep as mh
from monster_hep import *
from monster_hep.cli import main
"""
CORE = """
for model in ("default", "dilepton"):
    path = mh.sample_path("lepton_jets" if model == "default" else model)
    events = mh.sample_events("lepton_jets" if model == "default" else model)[:50]
    objects = mh.select_objects(events, model=model, truth="auto")
    for estimator in ("lbfgs", "empirical", "sample"):
        reco = mh.NeutrinoReconstructor(model, estimator=estimator)
        assert reco.flat(**objects.arguments()).valid.all()
    posterior = reco.posterior(**objects.arguments())
    assert min(posterior.log_prob(objects.truth)) > -200
    assert mh.inspect(path).selected == 2000
    assert mh.apply(path, "out.root", reco=reco, entry_stop=9).counts["ok"] == 9
    assert mh.NeutrinoProcessor(reco).process(events)["events"]["counts"]["ok"] == 50
    assert "P68" in str(mh.evaluate(objects, models=model))
    mh.export(model, "out.onnx")
for call in (reco.module, lambda: mh.pad_events(**objects.arguments())):
    try:
        call()
    except mh.MissingExtraError as error:
        print(error)
"""


def python(code, folder, *words):
    command = [sys.executable, "-c", WITHOUT_TORCH + code, *map(str, words)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_everything_but_training_and_tensors_runs_without_torch(tmp_path):
    core = [line for line in requires("monster-hep") if "extra ==" not in line]
    assert not re.search("torch|onnxscript", " ".join(core))
    finished = python(CORE, tmp_path)
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.count("pip install 'monster-hep[torch]'\n") == 2


@pytest.mark.parametrize("words", [["train"], ["apply", "--device", "cuda"]], ids=" ".join)
def test_a_missing_extra_is_one_line(words, sample_path, tmp_path):
    finished = python("main()", tmp_path, *words, sample_path, "-o", "out.root")
    assert finished.returncode == 1
    assert re.fullmatch(r"Error: .* pip install 'monster-hep\[torch\]'\n", finished.stderr)
    assert not list(tmp_path.iterdir())


def test_there_is_one_version():
    assert mh.__version__ == version("monster-hep")
    assert mh.__version__ in run_cli("--version").output
    assert f"\nversion: {mh.__version__}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {mh.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()


def test_the_tutorial_runs(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "tutorial.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [each for cell in notebook.cells for each in cell.get("outputs", ())]
    assert sum("image/png" in each.get("data", ()) for each in outputs) == 4
    printed = "".join(each.get("text", "") for each in outputs)
    network, quadratic = map(float, re.findall(r"within (\d+) GeV", printed))
    assert 0 < network < quadratic
