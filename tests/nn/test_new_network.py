"""A network of another final state needs no change to the package."""

from pathlib import Path

import awkward as ak
import numpy as np
import onnxruntime
import pytest
import toy
from coffea_jobs import open_events, run
from io_files import read_output, sample_columns, write_tree
from plain_events import assert_same, column, distance

import monster_hep as mh

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference")
VECTORS = ("neutrino", "antineutrino")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Each event gets the leptonic W of the next as its second one."""
    first, second = sample_columns(0, 1999), sample_columns(1, 2000)
    columns = {k: x for k, x in first.items() if not k.startswith("GenTop")}
    for name in (name for name in columns if name.startswith(("Electron", "Muon"))):
        ours, theirs = first[name], second[name]
        if name.endswith("charge"):
            ours, theirs = abs(ours), -abs(theirs)
        columns[name] = ak.concatenate([ours, theirs[theirs * 0 + first["event"] % 9 > 0]], axis=1)
    columns |= {f"GenAntiNu_{k}": second[f"GenNu_{k}"] for k in ("pt", "eta", "phi")}
    met = sum(np.asarray(x["MET_pt"] * np.exp(1j * x["MET_phi"])) for x in (first, second))
    columns |= {"MET_pt": abs(met), "MET_phi": np.angle(met)}
    return write_tree(tmp_path_factory.mktemp("toy") / "events.root", columns)


@pytest.fixture(scope="module")
def model(path):
    mh.train(path, path.with_name("toy.monster"), architecture="toy", epochs=12, learning_rate=0.02)
    return path.with_name("toy.monster")


@pytest.fixture
def events(path):
    return open_events(path)


@pytest.fixture
def objects(events):
    leptons = ak.concatenate([events.Electron, events.Muon], axis=1)
    leptons = leptons[ak.argsort(leptons.pt, ascending=False)]
    return {"lepton": leptons, "jets": events.Jet, "met": events.MET, "btag": events.Jet.btag}


@pytest.fixture
def answer(model, objects):
    return mh.NeutrinoReconstructor(model)(**objects)


def assert_same_pair(found, expected):
    for vector in VECTORS:
        assert_same(found[vector], expected[vector], flips=1)
    assert found.b_index.tolist() == expected.b_index.tolist()


def test_it_is_short():
    assert len(Path(toy.__file__).read_text().splitlines()) < 60


def test_it_learns(answer, objects, events):
    assert ak.is_none(answer).tolist() == (ak.num(objects["lepton"]) != 2).tolist()
    for vector, truth in zip(VECTORS, (events.GenNu, events.GenAntiNu), strict=True):
        nothing = distance(ak.with_field(truth, 0.0, "pt"), truth)
        assert np.nanmedian(distance(answer[vector], truth)) < 0.95 * np.median(nothing)
    assert ak.mean(events.Jet[ak.singletons(answer.b_index)].origin == 1) > 0.4
    assert ak.all((ak.firsts(events.Muon) + answer.antineutrino).mass > -1)


@pytest.mark.parametrize("device", ["torch", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_the_runtimes_agree(model, objects, answer, device):
    assert_same_pair(mh.NeutrinoReconstructor(model, device=device)(**objects), answer)


def test_the_posterior_has_six_dimensions(model, objects):
    few = {name: values[:20] for name, values in objects.items()}
    posterior = mh.NeutrinoReconstructor(model).posterior(**few)
    draws, interval = posterior.sample(4000), posterior.interval("antineutrino_pz")
    inside = (draws.antineutrino.pz > interval.low) & (draws.antineutrino.pz < interval.high)
    assert ak.mean(inside) == pytest.approx(0.68, abs=0.02)
    assert ak.to_numpy(ak.drop_none(posterior.parameters).cholesky).shape[1:] == (3, 6, 6)
    density = {
        name: column(posterior.log_prob(mh.NeutrinoReconstructor(model, estimator=name)(**few)))
        for name in ("sample", "empirical", "lbfgs")
    }
    assert np.nanmean(density["sample"]) + 1 < np.nanmean(density["empirical"])
    assert np.nanmin(density["lbfgs"] - density["empirical"]) > -1e-3


@pytest.mark.parametrize("interface", ["apply", "processor"])
def test_its_columns_reopen_with_the_schema(model, path, answer, tmp_path, interface):
    reco = mh.NeutrinoReconstructor(model)
    if interface == "apply":
        (output,) = mh.apply(path, tmp_path, reco=reco).outputs
    else:
        result = run(mh.NeutrinoProcessor(reco, output=tmp_path), path)
        (output,) = map(Path, result["files"])
        filled = result["histograms"]["antineutrino_delta_p"]["network", :].sum(flow=True)
        assert filled.value == ak.count(answer.neutrino.pt)
    assert "Pair_antineutrino_pt" in read_output(output)
    pair = open_events(output).Pair
    assert_same_pair(pair, answer)
    assert ak.all((pair.neutrino + pair.antineutrino).mass > -1)


def test_added_columns_are_the_calls(model, events, answer):
    mh.NeutrinoProcessor(mh.NeutrinoReconstructor(model)).add_columns(events)
    assert_same_pair(events.Pair, answer)


def test_it_exports(model, objects, answer, tmp_path):
    names = mh.export(model, tmp_path / "toy.onnx")
    padded = mh.pad_events(**objects, model=model)
    assert len(names["event"]) == len(padded.event)
    inputs = {"event": padded.event.numpy().T, "jets": padded.slots.numpy().T}
    (rows,) = onnxruntime.InferenceSession(tmp_path / "toy.onnx").run(["pair"], inputs)
    found = dict(zip(names["pair"], rows[padded.valid].T, strict=True))
    expected = ak.drop_none(answer.antineutrino.eta)
    np.testing.assert_allclose(found["antineutrino_eta"], expected, atol=1e-3)


def test_it_is_evaluated(model, path, answer, events, tmp_path):
    evaluation = mh.evaluate(path, models={"toy": model})
    expected = np.nanquantile(distance(answer.antineutrino, events.GenAntiNu), 0.68)
    figure = evaluation.comparison.accuracy["toy"]["antineutrino_p68"]
    assert figure.value == pytest.approx(expected, abs=4 * figure.error)
    evaluation.write_html(tmp_path / "report.html")
    assert "antineutrino P68" in (tmp_path / "report.html").read_text("utf-8")
