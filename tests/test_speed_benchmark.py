from click.testing import CliRunner

from benchmarks.speed.__main__ import main


def test_a_miniature_reports_every_interface(monkeypatch):
    monkeypatch.setattr("torch.set_num_threads", lambda threads: None)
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
