"""Each example runs as a user would start it."""

import re
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import pytest
import uproot

import monster_hep as mh

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, folder, *arguments):
    command = [sys.executable, EXAMPLES / name, *map(str, arguments)]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def numbers(pattern, text):
    return [float(number) for number in re.findall(pattern, text)]


def event_numbers(path):
    with uproot.open(path) as file:
        return file["Events/event"].array().tolist()


def test_quickstart(tmp_path, sample_path):
    network, baseline = numbers(r"within (\d+) GeV", run_example("quickstart.py", tmp_path))
    assert network < baseline
    (columns,) = tmp_path.glob("quickstart/ttbar/*.root")
    assert event_numbers(columns) == event_numbers(sample_path)
    assert matplotlib.image.imread(tmp_path / "quickstart" / "neutrinos.png").std() > 0


def test_ttbar_analysis(tmp_path):
    printed = run_example("ttbar_analysis.py", tmp_path)
    nominal, up, down = numbers(r"(\d+) weighted", printed)
    assert down < nominal < up
    assert 500 < numbers(r"mean m_tt ([\d.]+)", printed)[0] < 620
    assert matplotlib.image.imread(tmp_path / "ttbar.png").std() > 0


def test_spin_correlation(tmp_path):
    rows = [
        line.split("|")[1:-1] for line in run_example("spin_correlation.py", tmp_path).splitlines()
    ]
    table = {row[0].strip(): [float(x) for x in row[1:]] for row in rows[4:]}
    assert table["Truth"][0] == pytest.approx(1, abs=0.1)
    errors = {name: row[1] for name, row in table.items()}
    assert 0 < errors["Truth"] < errors["Point"] < errors["One draw"]
    assert errors["Point"] < min(errors["Neutrino weighting"], errors["Analytic"])


def test_uproot_script(tmp_path, sample_path, reco, objects):
    run_example("uproot_script.py", tmp_path)
    assert event_numbers(tmp_path / "neutrinos.root") == event_numbers(sample_path)
    with uproot.open(tmp_path / "neutrinos.root") as file:
        assert max(abs(file["Events/Neutrino_eta"].array() - reco(**objects).eta)) < 1e-3


def test_train_your_own(tmp_path, reco):
    printed = run_example("train_your_own.py", tmp_path)
    own = mh.NeutrinoReconstructor(tmp_path / "own_model" / "own.monster")
    assert own.fingerprint != reco.fingerprint
    assert "shipped" in printed
    assert own.fingerprint in (tmp_path / "own_model" / "report.html").read_text()
