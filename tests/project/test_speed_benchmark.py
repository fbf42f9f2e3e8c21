import math

from click.testing import CliRunner

from benchmarks.speed.__main__ import main
from benchmarks.speed.timing import race
from monster_hep.nn.threads import torch_threads


def test_a_miniature_reports_every_interface(monkeypatch):
    def once(*works, **_):
        return race(*works, seconds=0, rounds=1)

    for module in ("calls", "files", "peers", "training", "variations"):
        monkeypatch.setattr(f"benchmarks.speed.{module}.race", once)
    with torch_threads(1):  # puts back the setting that the command changes
        output = CliRunner().invoke(main, ["--scale", "0.002"], catch_exceptions=False).output
    rows = [line.strip("|").split("|") for line in output.splitlines()[2:]]
    figures = {what: float(ratio.split()[0]) for what, _, ratio in rows}
    assert all(0 < ratio < math.inf for ratio in figures.values())
    names = ("`reco`", "solve_w_mass", "lbfgs", "first answer", "Processor", "apply", "training")
    names += (
        "lepton_jets",
        "dilepton",
        "solve_chi_square",
        "solve_neutrino_weighting",
        "variations",
        "evaluate",
        "nu-Flows",
        "nu2-Flows",
    )
    assert [name for name in names if not any(name in what for what in figures)] == []
