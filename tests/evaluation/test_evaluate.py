"""``mh.evaluate`` and ``monster-hep evaluate``, against figures worked out independently."""

import base64
import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import awkward as ak
import matplotlib
import numpy as np
import pytest
import uproot
import vector
from click.testing import CliRunner
from io_files import sample_columns, write_tree

import monster_hep as mh
from monster_hep.cli import main
from monster_hep.inference.runtimes.onnx_cpu import OnnxRuntime

BASELINE = "W-mass baseline"
READ = mh.ReadOptions(btag="btag", met_resolution=22)


def momenta(records):
    columns = {name: np.asarray(records[name], float) for name in ("pt", "eta", "phi")}
    return vector.array(columns | {"mass": np.zeros(len(records))})


@pytest.fixture(scope="module")
def evaluation(sample_path):
    return mh.evaluate(sample_path, read=READ)


@pytest.fixture
def labelled(objects, events):
    return mh.Objects(**objects, truth=events.GenNu)


def test_figures_match_a_direct_calculation(evaluation, reco, objects, events):
    found, truth = reco(**objects, met_resolution=22), momenta(events.GenNu)
    dp = (momenta(found) - truth).p
    density = reco.posterior(**objects, met_resolution=22).log_prob(events.GenNu)
    expected = {
        "p68": np.quantile(dp, 0.68, method="inverted_cdf"),
        "p95": np.quantile(dp, 0.95, method="inverted_cdf"),
        "rmse_pz": np.sqrt(np.mean((momenta(found).pz - truth.pz) ** 2)),
        "rmse_energy": np.sqrt(np.mean((momenta(found).E - truth.E) ** 2)),
        "log_density": ak.mean(density),
    }
    content = evaluation.to_dict()
    for key, value in expected.items():
        assert content["accuracy"]["default"][key]["value"] == pytest.approx(value, rel=1e-4)
    inside = np.mean(dp <= np.asarray(found.dp68))
    assert content["coverage"]["default"]["dp68"]["value"] == pytest.approx(inside, abs=1e-3)

    low, high = content["edges"]["binned"]["pt"][2:4]
    miss = (momenta(found).pt - truth.pt)[(truth.pt >= low) & (truth.pt < high)]
    binned = content["binned"]["default"]["pt"]
    assert binned["bias"][2]["value"] == pytest.approx(miss.mean(), abs=1e-3)
    assert binned["resolution"][2]["value"] == pytest.approx(miss.std(), abs=1e-3)

    origin = events.Jet.origin
    counted = ak.any(origin == 1, axis=1) & (ak.num(origin) >= 2)
    right = ak.mean((found.b_index == ak.argmax(origin == 1, axis=1))[counted])
    assert content["b_accuracy"]["default"]["value"] == pytest.approx(right, abs=0.01)


def test_interval_coverage_matches_the_exact_intervals(evaluation, objects, events):
    interval = mh.NeutrinoReconstructor("paper").posterior(**objects).interval("px")
    px = momenta(events.GenNu).px
    exact = ak.mean((interval.low < px) & (px < interval.high))
    assert evaluation.comparison.coverage["paper"]["px"].value == pytest.approx(exact, abs=0.02)


def test_default_model_beats_the_baseline_and_its_chi_square(evaluation):
    comparison = evaluation.comparison
    assert comparison.accuracy["default"]["p68"].value < comparison.accuracy[BASELINE]["p68"].value
    assert comparison.b_accuracy["default"].value > comparison.b_accuracy[BASELINE].value > 0.55
    assert comparison.masses["True neutrino"]["w_mass_median"].value == pytest.approx(80.4, abs=0.5)


def test_histograms_hold_every_event(evaluation, events):
    spectrum = evaluation.histograms["pt"]
    assert spectrum["default", :].sum(flow=True).value == len(events)
    expected, _ = np.histogram(np.asarray(events.GenNu.pt), spectrum.axes["pt"].edges)
    np.testing.assert_array_equal(spectrum["True neutrino", :].values(), expected)


def test_files_and_chunks_join(evaluation, sample_path, tmp_path, monkeypatch):
    monkeypatch.setattr("monster_hep.evaluation.run.CHUNK_SIZE", 700)
    halves = [write_tree(tmp_path / f"{n}.root", sample_columns(n, n + 1000)) for n in (0, 1000)]
    twice = mh.evaluate([*halves, *halves], read=READ, models="default")
    assert twice.counts == evaluation.counts
    for key, once in evaluation.comparison.accuracy["default"].items():
        assert twice.comparison.accuracy["default"][key].value == pytest.approx(once.value, 1e-4)


def test_cos_theta_star_agrees_with_a_boost(evaluation, objects, events):
    def vectors(record, mass):
        fields = {name: np.asarray(record[name][known], float) for name in ("pt", "eta", "phi")}
        return vector.array(fields | {"mass": np.asarray(mass[known], float)})

    b = ak.firsts(events.Jet[events.Jet.origin == 1])
    comparison = evaluation.comparison
    known = comparison.true_b >= 0
    lepton, b = vectors(objects["lepton"], objects["lepton"].mass), vectors(b, b.mass)
    w = lepton + vectors(events.GenNu, np.zeros(len(events)))
    expected = -np.cos(lepton.boostCM_of_p4(w).deltaangle(b.boostCM_of_p4(w)))
    found = comparison.with_jet("True neutrino", comparison.true_b)["cos_theta_star"][known]
    np.testing.assert_allclose(found, expected, atol=1e-3, equal_nan=False)
    assert evaluation.histograms["cos_theta_star"]["default", :].sum().value > 0.99 * len(events)


def test_negative_weights_cancel(objects, events):
    def figures(rows, weight):
        some = {name: value[rows] for name, value in objects.items()}
        given = mh.Objects(**some, truth=events.GenNu[rows], weight=weight)
        return mh.evaluate(given, models="default").comparison.accuracy[BASELINE]

    cancelled = figures(np.r_[0:600, 300:600], np.r_[np.ones(600), -np.ones(300)])
    plain = figures(np.arange(300), None)
    assert cancelled["rmse_pz"].value == pytest.approx(plain["rmse_pz"].value)
    assert cancelled["p68"].value == pytest.approx(plain["p68"].value, rel=0.03)
    assert cancelled["p68"].error > plain["p68"].error


def test_unusable_events_are_counted_and_left_out(labelled):
    index = np.arange(len(labelled.lepton))
    damaged = replace(
        labelled,
        lepton=ak.mask(labelled.lepton, index < 100),
        truth=ak.mask(labelled.truth, index >= 10),
        met_resolution=np.where(index == 50, np.inf, 22.0),
    )
    result = mh.evaluate(damaged, models="default")
    assert list(result.counts.values()) == [len(index), 100, 90, 89]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda n: {"truth": None}, "needs the true neutrino"),
        (lambda n: {"weight": -np.ones(n)}, "sum to"),
        (lambda n: {"weight": np.full(n, np.nan)}, "not finite"),
        (lambda n: {"weight": np.ones(1)}, "weight has 1 events"),
    ],
)
def test_bad_objects_are_refused(labelled, change, message):
    with pytest.raises(mh.InputError, match=message):
        mh.evaluate(replace(labelled, **change(len(labelled.lepton))), models="default")


def test_models_with_different_extra_inputs_compare(sample_path, tmp_path):
    model = tmp_path / "extra.monster"
    arguments = ["train", sample_path, "-o", model, "--btag", "btag", "--extra", "Jet_mass"]
    trained = CliRunner().invoke(main, [*map(str, arguments), "--epochs", "1"])
    assert trained.exit_code == 0, trained.output
    accuracy = mh.evaluate(sample_path, read=READ, models=["default", model]).comparison.accuracy
    assert accuracy["default"]["p68"].value < accuracy[str(model)]["p68"].value


def test_each_network_runs_once_for_all_its_estimators(sample_path, monkeypatch):
    recos = [mh.NeutrinoReconstructor(estimator=name) for name in (None, "component", "sample")]
    seen, run = [], OnnxRuntime.run

    def counted(self, fold, event, jets):
        seen.append(event.shape[1])
        return run(self, fold, event, jets)

    monkeypatch.setattr(OnnxRuntime, "run", counted)
    mh.evaluate(sample_path, models=recos)
    assert sum(seen) == 2000


def test_a_models_own_jet_cuts_are_honoured(sample_path, objects, events, tmp_path):
    path = write_tree(tmp_path / "other.root", sample_columns(0, 100))
    mh.train(path, tmp_path / "hard.monster", init="default", epochs=1, jet_min_pt=60)
    found = mh.NeutrinoReconstructor(tmp_path / "hard.monster")(**objects)[100:]
    jets = events.Jet[100:]
    is_b = (jets.origin == 1) & (jets.pt > 60)
    counted = ak.any(is_b, axis=1) & (ak.sum(jets.pt > 60, axis=1) >= 2)
    right = ak.mean((found.b_index == ak.argmax(is_b, axis=1))[counted])
    path = write_tree(tmp_path / "rest.root", sample_columns(100, 2000))
    comparison = mh.evaluate(path, models={"hard": tmp_path / "hard.monster"}).comparison
    assert comparison.b_accuracy["hard"].value == pytest.approx(right, abs=0.005)


def test_models_need_distinct_labels(sample_path, reco):
    with pytest.raises(mh.InputError, match="own label"):
        mh.evaluate(sample_path, read=READ, models=[reco, reco])


def test_report_is_self_contained_and_keeps_labels_as_text(labelled, reco, tmp_path):
    label = r"_<script>alert(1)</script> $\broken{$ {{ 7*7 }}"
    three = np.arange(len(labelled.lepton)) < 3
    few = replace(labelled, lepton=ak.mask(labelled.lepton, three))
    style = dict(matplotlib.rcParams)
    mh.evaluate(few, models={label: reco}).write_html(tmp_path / "report.html")
    assert dict(matplotlib.rcParams) == style

    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "report.html").read_text("utf-8"))
    assert label in texts
    assert not {"script", "link", "iframe"} & {tag for tag, _ in tags}
    assert all(attributes["href"].startswith("#") for tag, attributes in tags if tag == "a")
    images = [attributes["src"] for tag, attributes in tags if tag == "img"]
    assert len(images) == 6
    for image in images:
        assert base64.b64decode(image.removeprefix("data:image/png;base64,"))[1:4] == b"PNG"


def run(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)])


def test_command_writes_table_json_and_report(sample_path, tmp_path):
    outputs = ("-o", tmp_path / "a.json", "-o", tmp_path / "a.html")
    models = ("--model", "default", "--estimator", "on_shell", "--estimator", "sample")
    result = run(sample_path, "--btag", "btag", "--min-jets", 4, *models, *outputs)
    assert result.exit_code == 0, result.output
    content = json.loads((tmp_path / "a.json").read_text())
    assert list(content["accuracy"]) == ["default (on_shell)", "default (sample)", BASELINE]
    jets = uproot.open(sample_path)["Events/Jet_pt"].array()
    assert content["counts"]["selected"] == ak.sum(ak.num(jets) >= 4)
    assert content["binned_b_accuracy"][BASELINE][0] == {"value": None, "error": None}
    p68 = "{value:.1f} ± {error:.1f}".format(**content["accuracy"][BASELINE]["p68"])
    assert re.search(rf"P68 \[GeV\].* {p68}\n", result.output)
    assert p68 in (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [(("-o", "out.txt"), "must end in .html"), (("--min-jets", 40), "no event is left")],
)
def test_command_explains_what_is_wrong(sample_path, options, message):
    result = run(sample_path, "--btag", "btag", *options)
    assert result.exit_code == 1
    assert message in result.output


@pytest.mark.parametrize("name", ["files.json", "*.json"])
def test_command_never_replaces_a_fileset(sample_path, tmp_path, name):
    fileset, text = tmp_path / "files.json", json.dumps({"ttbar": [str(sample_path)]})
    fileset.write_text(text)
    assert run(tmp_path / name, "--btag", "btag", "-o", fileset).exit_code == 1
    assert fileset.read_text() == text


def test_cms_ttbar(public_dir):
    read = mh.ReadOptions(btag="btagDeepFlavB:0.3", met="MET", weight="genWeight")
    result = mh.evaluate(public_dir / "cms_nanoaod_v12_ttbar.root", read=read, models="default")
    assert 40 < result.counts["with truth"] < result.counts["selected"]
    accuracy = result.comparison.accuracy
    assert accuracy["default"]["p68"].value < accuracy[BASELINE]["p68"].value
