from click.testing import CliRunner

from benchmarks.speed.__main__ import main
from monster_hep.nn.threads import torch_threads


def test_a_miniature_reports_every_interface():
    with torch_threads(1):  # puts back the setting that the command changes
        output = CliRunner().invoke(main, ["--scale", "0.002"], catch_exceptions=False).output
    interfaces = (
        "`reco`",
        "solve_w_mass",
        "lbfgs",
        "first answer",
        "Processor",
        "apply",
        "training",
    )
    assert [name for name in interfaces if name not in output] == []
