"""What a caller may say about an event: the top mass, and MET's resolution or covariance."""

import awkward as ak
import numpy as np
import pytest
from coffea_jobs import run
from io_files import assert_column_is, read_output, run_cli, sample_columns, write_tree
from plain_events import assert_same, column, distance, momenta, plain, tree, truth

import monster_hep as mh


def with_noise(along, across, angle):
    """The sample with MET scattered anew around the true neutrino, and that covariance."""
    first, second = np.random.default_rng(0).normal(size=(2, 2000)) * [[along], [across]]
    cos, sin = np.cos(angle), np.sin(angle)
    x, y = momenta(truth())[:2] + np.array([cos * first - sin * second, sin * first + cos * second])
    xx, yy = (along * cos) ** 2 + (across * sin) ** 2, (along * sin) ** 2 + (across * cos) ** 2
    return plain() | {"met": ak.zip({"px": x, "py": y})}, (
        xx,
        (along**2 - across**2) * cos * sin,
        yy,
    )


def transverse_error(result):
    return np.hypot(*(momenta(result) - momenta(truth()))[:2]).mean()


@pytest.mark.parametrize("resolution", [5, 10, 45, 100])
def test_the_errors_are_honest_over_the_whole_range(reco, resolution):
    arguments, covariance = with_noise(resolution, resolution, 0)
    result = reco(**arguments, met_resolution=resolution)
    assert 0.63 < np.mean(distance(result, truth()) < column(result.dp68)) < 0.77
    assert_same(reco(**arguments, met_covariance=covariance), result)


def test_the_direction_of_a_covariance_is_used(reco):
    angle = np.random.default_rng(1).uniform(0, np.pi, 2000)
    arguments, (xx, xy, yy) = with_noise(50, 15, angle)
    right, turned, ignored = (
        transverse_error(reco(**arguments, met_covariance=covariance))
        for covariance in ((xx, xy, yy), (yy, -xy, xx), ((xx + yy) / 2, 0, (xx + yy) / 2))
    )
    assert right < 0.95 * ignored < turned


def test_a_covariance_turns_and_scales_with_its_event(reco):
    arguments, covariance = with_noise(40, 15, 0.3)
    expected = reco(**arguments, met_covariance=covariance, top_mass=170)
    met = 1000j * (arguments["met"].px + 1j * arguments["met"].py).to_numpy()
    arguments["met"] = ak.zip({"px": met.real, "py": met.imag})
    for name in ("lepton", "jets"):
        arguments[name]["phi"] = arguments[name].phi + np.pi / 2
        for size in ("pt", "mass"):
            arguments[name][size] = arguments[name][size] * 1000
    xx, xy, yy = 1e6 * np.array(covariance)
    result = reco(**arguments, met_covariance=(yy, -xy, xx), top_mass=170_000, units="MeV")
    result["phi"] = result.phi - np.pi / 2
    result["pt"], result["dp68"] = result.pt / 1000, result.dp68 / 1000
    assert_same(result, expected)


def test_the_top_mass_that_is_given_is_the_one_that_is_used(reco, objects):
    b = ak.firsts(objects["jets"][objects["jets"].origin == 1])
    medians = [
        np.nanmedian(column((objects["lepton"] + reco(**objects, top_mass=mass) + b).mass))
        for mass in (150, 165, 173, 185, 200)
    ]
    assert (np.diff(medians) > 1).all()
    errors = {
        mass: np.quantile(distance(reco(**objects, top_mass=mass), truth()), 0.68)
        for mass in (173, None, 200)
    }
    assert errors[173] < errors[None] < errors[200]


def test_a_lepton_against_as_much_met_is_far_off_shell(reco):
    lepton = ak.zip({"pt": [2000.0], "eta": [0.3], "phi": [0.0], "mass": [0.1]})
    met, jets = ak.zip({"pt": [2000.0], "phi": [3.1]}), plain(1)["jets"][:, :0]
    (neutrino,) = reco(lepton, jets, met, btag=jets.pt > 0).tolist()
    assert neutrino["pt"] == pytest.approx(2000, rel=0.15)
    assert neutrino["on_shell_prob"] < 0.01
    assert neutrino["dp68"] > 500
    (mass,) = reco.posterior(lepton, jets, met, btag=jets.pt > 0).interval("w_mass").tolist()
    assert 3000 < mass["low"] < mass["high"] < 7000


def test_every_interface_takes_them(reco, tmp_path):
    sizes = np.random.default_rng(2).uniform(100, 900, (3, 300)) * [[1], [0.1], [1]]
    branches = dict(zip(("MET_covXX", "MET_covXY", "MET_covYY"), sizes, strict=True))
    path = write_tree(tmp_path / "in.root", sample_columns() | branches)
    record = ak.zip({name.removeprefix("MET_"): x for name, x in branches.items()})
    expected = reco(**plain(300), met_covariance=record, top_mass=160)
    assert (distance(expected, reco(**plain(300))) > 0.1).mean() > 0.9

    run_cli(
        "apply", path, "-o", tmp_path / "out.root", "--met-covariance", "MET", "--top-mass", 160
    )
    assert_column_is(read_output(tmp_path / "out.root"), "Neutrino", expected)
    rows = run(mh.NeutrinoProcessor(met_covariance="MET", top_mass=160), path)["rows"].to_awkward()
    assert_column_is({name: rows[name].to_numpy() for name in rows.fields}, "Neutrino", expected)
    read = mh.ReadOptions(met_covariance="MET", top_mass=160)
    found = mh.evaluate(path, read=read, models="default").comparison.dp["default"]
    np.testing.assert_allclose(found, distance(expected, truth(300)), atol=0.1)


def test_a_model_that_cannot_be_told_a_mass_refuses_one(tmp_path):
    paper, read = mh.NeutrinoReconstructor("paper"), mh.ReadOptions(top_mass=160)
    for call in (
        lambda: paper(**plain(9), top_mass=160),
        lambda: mh.apply(mh.sample_path(), tmp_path / "out.root", reco=paper, read=read),
        lambda: mh.NeutrinoProcessor(paper, top_mass=160),
        lambda: mh.export("paper", tmp_path / "paper.onnx", top_mass=160),
    ):
        with pytest.raises(mh.InputError, match="leave top_mass out"):
            call()


def test_one_mets_covariance_is_not_given_to_another_unasked(public_dir, tmp_path):
    words = ["apply", public_dir / "cms_nanoaod_v12_ttbar.root", "-o", tmp_path / "out.root"]
    words += ["--btag", "btagDeepFlavB:0.3", "--met-covariance", "MET"]
    assert "default is PuppiMET" in run_cli(*words).output
    assert "74  reconstructed" in run_cli(*words, "--met", "MET").output


def test_a_model_of_one_mass_says_so_and_takes_no_other(reco, tmp_path):
    assert reco.info.tied_top_mass is None
    info = mh.train(mh.sample_path(), tmp_path / "own.monster", epochs=1)
    assert info.tied_top_mass == pytest.approx(np.median(tree().GenTopLep_mass), abs=0.1)
    evaluation = mh.evaluate(mh.sample_path(), models={"own": tmp_path / "own.monster"})
    evaluation.write_html(tmp_path / "report.html")
    for text in (str(evaluation), (tmp_path / "report.html").read_text()):
        assert f"tied to {info.tied_top_mass:g} GeV" in text
    with pytest.raises(mh.InputError, match="top_mass is 165 GeV, outside"):
        mh.NeutrinoReconstructor(tmp_path / "own.monster")(**plain(9), top_mass=165)
