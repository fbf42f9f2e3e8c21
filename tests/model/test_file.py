import json
import shutil
from pathlib import Path

import awkward as ak
import numpy as np
import onnx
import pytest
import safetensors.numpy
from plain_events import assert_same, plain

import monster_hep as mh
from monster_hep.model import file as modelfile
from monster_hep.training.trainer import Trainer

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("name", ["format1_default", "format1_paper", "format2_default"])
def test_stored_models_give_their_stored_answers(name):
    expected = json.loads((STORED / f"{name}.json").read_text())
    arguments = plain(12)
    for estimator, answers in expected.items():
        reco = mh.NeutrinoReconstructor(STORED / f"{name}.monster", estimator=estimator)
        assert_same(reco(**arguments), ak.Array(answers))
    # The weights must still mean the same to today's torch code, or fine-tuning would go wrong.
    by_hand = reco.module()(*mh.pad_events(**arguments)[:4], "component").numpy().T
    fields = dict(zip(("pt", "eta", "phi"), by_hand, strict=False))
    assert_same(ak.Array(expected["component"]), ak.zip(fields))


def test_every_format_version_has_a_stored_model():
    for version in range(1, modelfile.FORMAT_VERSION + 1):
        assert list(STORED.glob(f"format{version}_*.monster"))


def with_settings(content, **changes):
    tensors = safetensors.numpy.load(content)
    settings = json.loads(tensors["info"].tobytes()) | changes
    tensors["info"] = np.frombuffer(json.dumps(settings).encode(), np.uint8)
    del tensors["checksum"]
    checksum = np.frombuffer(modelfile._checksum(tensors), np.uint8)
    return safetensors.numpy.save(tensors | {"checksum": checksum})


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 4]) + content[position + 1 :]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: b"", "damaged"),
        (lambda content: content[:-100], "damaged"),
        (lambda content: flipped(content, len(content) // 2), "checksum"),
        (lambda content: flipped(content, 40), "damaged"),
        (lambda content: mh.sample_path().read_bytes(), "not a monster_hep model"),
        (lambda content: safetensors.numpy.save({"x": np.ones(3)}), "not a monster_hep model"),
        (lambda content: with_settings(content, format_version=99), "version 99.*upgrade"),
        (lambda content: with_settings(content, folds=10**6), "folds must be"),
        (lambda content: with_settings(content, folds=2), "fold is missing"),
    ],
)
def test_a_spoilt_file_is_refused(reco, tmp_path, spoil, message):
    path = tmp_path / "model.monster"
    path.write_bytes(spoil(reco.model.content))
    with pytest.raises(mh.ModelFileError, match=message):
        mh.NeutrinoReconstructor(path)


def test_an_oversized_network_is_not_built(reco, tmp_path):
    path = tmp_path / "model.monster"
    path.write_bytes(with_settings(reco.model.content, shape={"width": 10**6}))
    with pytest.raises(mh.ModelFileError, match="width must be"):
        mh.NeutrinoReconstructor(path).module()


@pytest.mark.parametrize(("name", "loss"), [("tiny", 12.075703), ("tiny_paper", 4.217785)])
def test_a_stored_checkpoint_resumes(name, loss, tmp_path, monkeypatch):
    # The loss is that of the same run, uninterrupted, in the release that wrote the checkpoint.
    shutil.copy(next(STORED.glob(f"resumed_{name}.monster.*.checkpoint")), tmp_path)
    epochs, train_epoch = [], Trainer.train_epoch
    monkeypatch.setattr(Trainer, "train_epoch", lambda self: epochs.append(train_epoch(self)))
    options = {"read": mh.ReadOptions(truth="GenNu"), "init": STORED / f"format1_{name}.monster"}
    info = mh.train(mh.sample_path(), tmp_path / f"resumed_{name}.monster", epochs=3, **options)
    assert len(epochs) == 1
    assert info.provenance["validation"][0]["loss"] == pytest.approx(loss, rel=1e-4)


def test_an_oversized_file_is_refused(tmp_path):
    path = tmp_path / "huge.monster"
    with path.open("wb") as file:
        file.truncate(2**36)
    with pytest.raises(mh.ModelFileError, match="128 MiB"):
        mh.NeutrinoReconstructor(path)


def test_a_missing_file_leaves_no_oserror_for_skipbadfiles(tmp_path):
    with pytest.raises(mh.ModelFileError, match="cannot read") as caught:
        mh.NeutrinoReconstructor(tmp_path / "absent.monster")
    assert not isinstance(caught.value, OSError)
    assert caught.value.__context__ is None


def test_a_graph_may_not_name_another_file(reco, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    proto = onnx.load_model_from_string(reco.model.graph(0))
    onnx.save(proto, "split.onnx", save_as_external_data=True, location="weights.bin")
    graph = Path("split.onnx").read_bytes()
    modelfile.pack(reco.info, [reco.model.weights(0)], [graph], {}).save("model.monster")
    with pytest.raises(mh.ModelFileError, match="self-contained"):
        mh.NeutrinoReconstructor("model.monster")


@pytest.mark.parametrize("model", modelfile.SHIPPED)
def test_a_model_holds_no_path_of_the_machine_that_trained_it(model):
    content = modelfile.load(model).content
    assert b"site-packages" not in content
    assert b"monster_hep/" not in content


ALONE = """
import sys, numpy as np, onnxruntime
inputs = dict(np.load("inputs.npz"))
np.save("answer.npy", onnxruntime.InferenceSession("model.onnx").run(["neutrino"], inputs)[0])
assert not {"monster_hep", "torch"} & sys.modules.keys()
"""
