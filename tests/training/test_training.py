import os
import signal
import subprocess
import sys
import time

import awkward as ak
import numpy as np
import pytest
import uproot
from click.testing import CliRunner
from plain_events import VECTOR, collection, column, distance, plain, tree, truth

import monster_hep as mh
from monster_hep.cli import main

READ = mh.ReadOptions(truth="GenNu")
SMALL = {"width": 32, "jet_width": 16, "batch_size": 64}


def write(path, source=None, chosen=slice(None), **changes):
    """Write the sample with some collections or branches replaced or added."""
    events = tree(source)
    columns = {name: events[name] for name in ("run", "luminosityBlock", "event")}
    columns |= {name: collection(name, (*VECTOR, "pdgId"), source) for name in ("Electron", "Muon")}
    columns["Jet"] = collection("Jet", (*VECTOR, "btag", "origin"), source)
    columns |= {"MET": collection("MET", ("pt", "phi"), source), "GenNu": truth(None, source)}
    columns = {name: x[chosen] for name, x in (columns | changes).items()}
    with uproot.recreate(path) as file:
        types = {name: ak.Array(values).type.content for name, values in columns.items()}
        file.mktree("Events", types).extend(columns)
    return path


def p68(result, true):
    return np.quantile(distance(result, true), 0.68)


def test_the_command_trains_and_records_how(tmp_path, sample_path):
    output = tmp_path / "mine.monster"
    options = [
        "--truth",
        "GenNu",
        "--epochs",
        "15",
        "--batch-size",
        "64",
        "--components",
        "2",
        "--seed",
        "4",
    ]
    finished = CliRunner().invoke(main, ["train", str(sample_path), "-o", str(output), *options])
    assert "validation P68" in finished.output
    assert list(tmp_path.iterdir()) == [output]
    reco, arguments = mh.NeutrinoReconstructor(output), plain()
    baseline = mh.solve_w_mass(arguments["lepton"], arguments["met"])
    assert p68(reco(**arguments), truth()) < 0.9 * p68(baseline, truth())
    assert len(reco.posterior(**plain(1)).components[0]) == 2
    record = reco.info.provenance
    assert (record["files"], record["events"], record["recipe"]["seed"]) == (
        ["sample.root"],
        2000,
        4,
    )
    assert "torch" in record["versions"]


def test_extra_inputs_join_a_shipped_model_and_its_b_jet_survives_without_labels(tmp_path, reco):
    lepton_eta = column(plain()["lepton"].eta)
    which_root = np.sign((column(truth().eta) - lepton_eta) * lepton_eta)
    jets = collection("Jet", (*VECTOR, "btag"))
    jets["score"] = jets.btag * 0.8 + 0.1
    path = write(tmp_path / "events.root", Jet=jets, hint=which_root)
    read = mh.ReadOptions(truth="GenNu", btag="btag", extras=("Jet_score", "hint"))
    model = tmp_path / "tuned.monster"
    info = mh.train(path, model, read=read, init="default", epochs=10, learning_rate=3e-3)
    assert (info.signature.jet_extras, info.signature.event_extras) == (("Jet_score",), ("hint",))
    assert info.provenance["init"] == reco.model.fingerprint

    tuned, hint = mh.NeutrinoReconstructor(model), uproot.open(path)["Events/hint"].array()
    result = tuned(**plain(), Jet_score=jets.score, hint=hint)
    right = ak.firsts(tree().Jet_origin[ak.singletons(result.b_index)]) == 1
    assert ak.mean(right) == pytest.approx(ak.mean(result.b_prob), abs=0.05)
    assert ak.mean(right) > 0.5
    misled = tuned(**plain(), Jet_score=jets.score, hint=-hint)
    assert p68(result, truth()) < min(p68(misled, truth()) - 5, p68(reco(**plain()), truth()))
    spoilt = tuned.flat(**plain(2), Jet_score=jets.score[:2], hint=[1, np.nan])
    assert spoilt.counts()["bad_extra"] == 1
    with pytest.raises(mh.InputError, match="needs the argument hint"):
        tuned(**plain(), Jet_score=jets.score)


def shifted_truth(shift):
    return ak.with_field(truth(), truth().pt + shift, "pt")


def test_each_event_gets_the_fold_that_never_saw_it(tmp_path):
    # Odd events are taught a far harder neutrino, so only the even ones can be given it.
    odd = tree().event.to_numpy() % 2 == 1
    path = write(tmp_path / "events.root", GenNu=shifted_truth(200.0 * odd))
    settings = {"architecture": "paper", "layers": 1, "width": 16, "epochs": 3, "folds": 2}
    mh.train(path, tmp_path / "folds.monster", read=READ, **settings)
    reco = mh.NeutrinoReconstructor(tmp_path / "folds.monster")
    for result in (reco(**plain()), reco.posterior(**plain()).sample(1)[:, 0]):
        pt = column(result.pt)
        assert np.median(pt[~odd]) > 1.5 * np.median(pt[odd])
    with pytest.raises(mh.InputError, match=r"event=events\.event"):
        reco(**plain() | {"event": None})
    with pytest.raises(mh.InputError, match="give a fold"):
        mh.export(tmp_path / "folds.monster", tmp_path / "graph.onnx")


def test_negative_weights_cancel_events(tmp_path):
    # Each event appears with its truth, and twice with a false one whose weights cancel.
    files = [
        write(tmp_path / f"{name}.root", GenNu=shifted_truth(shift), w=np.full(2000, weight))
        for name, shift, weight in (("true", 0, 1.0), ("up", 300, 2.0), ("down", 300, -2.0))
    ]
    read = mh.ReadOptions(truth="GenNu", weight="w")
    settings = SMALL | {"epochs": 20, "batch_size": 512, "vary_met": False}
    mh.train(files, tmp_path / "weighted.monster", read=read, **settings)
    result = mh.NeutrinoReconstructor(tmp_path / "weighted.monster")(**plain())
    assert np.median(distance(result, truth())) < 80
    # It was not trained over MET resolutions, so it must not be led astray by one.
    told = mh.NeutrinoReconstructor(tmp_path / "weighted.monster")(**plain(), met_resolution=40)
    assert told.tolist() == result.tolist()
    with pytest.raises(mh.InputError, match="positive sum"):
        mh.train(files[2], tmp_path / "none.monster", read=read)


def test_killed_runs_resume_to_the_uninterrupted_result(tmp_path, sample_path, reco):
    pytest.importorskip("torch")

    def command(output):
        options = ["--truth", "GenNu", "--epochs", "40", "--batch-size", "128", "--harden"]
        start = "from monster_hep.cli import main; main()"
        return [sys.executable, "-c", start, "train", sample_path, "-o", output, *options]

    whole, output = tmp_path / "whole" / "model.monster", tmp_path / "killed" / "model.monster"
    began = time.monotonic()
    subprocess.run(command(whole), check=True, capture_output=True)
    duration, rng = time.monotonic() - began, np.random.default_rng(0)
    kills = int(os.environ.get("MONSTER_HEP_KILLS", 2))
    for kill in range(kills):
        if kill % 2 == 0:
            reco.model.save(output)  # an earlier model, which must survive
        process = subprocess.Popen(command(output), stderr=subprocess.DEVNULL)
        while kill == 0 and process.poll() is None and not list(output.parent.glob("*.checkpoint")):
            time.sleep(0.02)
        time.sleep(rng.uniform(0, duration * (0.05 if kill == 0 else 0.9)))
        process.send_signal(signal.SIGINT if kill % 4 == 3 else signal.SIGKILL)
        process.wait()
        assert output.read_bytes() in (reco.model.content, whole.read_bytes())
        if kill % 2 or kill == kills - 1:
            subprocess.run(command(output), check=True, capture_output=True)
            assert output.read_bytes() == whole.read_bytes()
            assert list(output.parent.iterdir()) == [output]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "epochs must be greater than 0"),
        ({"components": 100}, "components"),
        ({"folds": 0}, "folds"),
        ({"dropout": 0.1}, "no setting dropout"),
        ({"init": "default", "components": 2}, "init fixes the network"),
        ({"init": "default", "architecture": "paper"}, "init fixes the network"),
        ({"read": mh.ReadOptions(truth="GenNu", min_jets=12)}, "only 0 events"),
    ],
)
def test_bad_settings_fail_before_training(tmp_path, sample_path, options, message):
    with pytest.raises(mh.InputError, match=message):
        mh.train(sample_path, tmp_path / "model.monster", **{"read": READ} | options)
    assert not list(tmp_path.iterdir())


def test_an_input_is_never_replaced(tmp_path):
    path = write(tmp_path / "events.root")
    with pytest.raises(mh.InputError, match="is not a model"):
        mh.train(path, path, read=READ)


def made_up_detector(path, source, chosen):
    """MET scaled by 0.85, jets by 1.1, and a tagger that finds half of the b jets."""
    jets, met = collection("Jet", (*VECTOR, "btag", "origin"), source), plain(None, source)["met"]
    draw = np.random.default_rng(0).random(ak.sum(ak.num(jets)))
    is_b = (jets.origin == 1) | (jets.origin == 2)
    jets["btag"] = jets.btag & (ak.unflatten(draw, ak.num(jets)) < 0.5 / ak.mean(jets.btag[is_b]))
    jets["pt"], jets["mass"] = 1.1 * jets.pt, 1.1 * jets.mass
    return write(path, source, chosen, Jet=jets, MET=ak.with_field(met, 0.85 * met.pt, "pt"))


def test_fine_tuning_on_a_new_detector(tmp_path, data_dir):
    taught = made_up_detector(tmp_path / "a.root", data_dir / "ttbar/train_0.root", slice(20_000))
    unseen = made_up_detector(tmp_path / "b.root", data_dir / "ttbar/test.root", slice(None))
    mh.train(taught, tmp_path / "tuned.monster", read=READ, init="default")
    mh.train(taught, tmp_path / "scratch.monster", read=READ)
    figures = {}
    for model in ("default", tmp_path / "tuned.monster", tmp_path / "scratch.monster"):
        result = mh.NeutrinoReconstructor(model)(**plain(None, unseen))
        error = distance(result, truth(None, unseen))
        figures[getattr(model, "stem", model)] = (
            np.quantile(error, 0.68),
            np.mean(error < column(result.dp68)),
        )
    print("P68 and coverage:", figures)
    assert figures["tuned"][0] < min(figures["default"][0], figures["scratch"][0])
    assert figures["tuned"][1] == pytest.approx(0.68, abs=0.02)
