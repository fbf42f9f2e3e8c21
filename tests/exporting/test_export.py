"""The exported graph, alone in today's ONNX Runtime and in an old one, on raw jets."""

import json
import os
import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import onnx
import pytest
from io_files import run_cli
from plain_events import VECTOR, collection

import monster_hep as mh

STORED = Path(__file__).parents[1] / "stored"
MODELS = ("default", "paper", "lepton_jets", "dilepton", STORED / "format1_default.monster")
EVENTS, SLOTS = 300, 20
ALONE = """
import numpy as np, onnxruntime
session, given = onnxruntime.InferenceSession("model.onnx"), dict(np.load("inputs.npz"))
assert {x.type for x in (*session.get_inputs(), *session.get_outputs())} == {"tensor(float)"}
names = [output.name for output in session.get_outputs()]
np.savez("whole.npz", **dict(zip(names, session.run(names, given))))
singles = [session.run(names, {k: x[[i]] for k, x in given.items()}) for i in range(12)]
np.savez("singles.npz", **dict(zip(names, map(np.concatenate, zip(*singles)))))
"""


@pytest.fixture(params=["today", "old"])
def python(request):
    if request.param == "today":
        return sys.executable
    if "MONSTER_HEP_OLD_PYTHON" not in os.environ:
        pytest.skip("set MONSTER_HEP_OLD_PYTHON to a Python with an old ONNX Runtime")
    return os.environ["MONSTER_HEP_OLD_PYTHON"]


def raw_events(model):
    """Unsorted jets, with the leptons and soft and forward ones among them, and damaged events."""
    path = mh.sample_path("dilepton" if model == "dilepton" else "lepton_jets")
    generator, fields = np.random.default_rng(0), (*VECTOR, "charge")
    flavours = [collection(name, (*fields, "pdgId"), path) for name in ("Electron", "Muon")]
    leptons = ak.concatenate(flavours, axis=1)[:EVENTS]
    leptons["is_muon"] = abs(leptons.pdgId) == 13
    leptons = np.stack([ak.to_numpy(leptons[k]) for k in (*VECTOR, "is_muon", "charge")], -1)
    real = ak.pad_none(collection("Jet", (*VECTOR, "btag"), path)[:EVENTS], 8, clip=True)
    real = np.stack([ak.to_numpy(ak.fill_none(real[k], 0)) for k in real.fields], -1)
    twins = leptons[..., :5] * [1.2, 1, 1, 1, 0]
    shape = (EVENTS, SLOTS - real.shape[1] - twins.shape[1], 5)
    others = generator.uniform([10, -4, -3, 2, 0], [32, 4, 3, 6, 0], shape)
    others[::7, :, :2] = others[::7, :, :2] * [1, 0.5] + [20, 0]  # more than ten pass
    order = generator.uniform(size=(EVENTS, SLOTS, 1)).argsort(1)
    jets = np.take_along_axis(np.concatenate((real, twins, others), 1), order, 1)
    met = collection("MET", ("pt", "phi"), path)[:EVENTS]
    resolution = generator.choice([0, 2, 22, 140, np.nan], EVENTS, p=[0.3, 0.1, 0.4, 0.1, 0.1])
    met = np.stack((met.pt.to_numpy(), met.phi.to_numpy(), resolution), 1)
    jets[1], jets[2, 0], leptons[3, 0, 0], met[4, 0] = 0, [50, np.nan, 0, 5, 0], np.nan, 1e5
    leptons[5, :, 5], jets[6, 0] = 1, [0, np.nan, np.nan, 0, 0]
    return (x.astype(np.float32) for x in (leptons, jets, met))


def records(values, names):
    return ak.from_regular(ak.zip({k: values[..., i] for i, k in enumerate(names)}), axis=None)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: Path(model).stem)
def test_it_matches_the_reconstructor_on_raw_jets(model, python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reco = mh.NeutrinoReconstructor(model)
    told = {"top_mass": 160} if "top_mass" in reco.signature.conditions else {}
    words = ["--top-mass", 160] * bool(told) + ["--jet-slots", SLOTS] * (model == "paper")
    assert run_cli("export", model, "-o", "model.onnx", *words).exit_code == 0
    onnx.checker.check_model("model.onnx", full_check=True)
    proto = onnx.load("model.onnx")
    assert (proto.ir_version, proto.opset_import[0].version) == (7, 13)
    names = {each.key: json.loads(each.value) for each in proto.metadata_props}

    leptons, jets, met = raw_events(model)
    own = leptons[..., : 6 if model == "dilepton" else 5].reshape(EVENTS, -1)
    np.savez("inputs.npz", event=np.concatenate((own, met), 1), jets=jets)
    subprocess.run([python, "-c", ALONE], check=True)
    leptons[..., 4] = 11 + 2 * leptons[..., 4]
    expected = reco.flat(
        records(leptons, (*VECTOR, "pdgId", "charge")),
        records(jets, VECTOR),
        records(met, ("pt", "phi")),
        btag=ak.from_regular(jets[..., 4] > 0),
        met_resolution=met[:, 2],
        **told,
    )
    assert np.flatnonzero(~expected.valid).tolist() == [2, 3, 4, *[5] * (model == "dilepton")]
    for file in ("whole.npz", "singles.npz"):
        outputs = np.load(file)
        found = {row: outputs[k][:, i] for k in outputs for i, row in enumerate(names[k])}
        assert found.keys() >= set(reco.signature.answer_rows)
        for name, values in found.items():
            wanted = (expected.valid if name == "valid" else expected.columns[name])[: len(values)]
            close = np.isclose(values, wanted, rtol=2e-3, atol=5e-3)
            # Rounding may tip one event's choice between two peaks or two assignments.
            assert np.isfinite(values).all()
            assert (~close).sum() <= (name != "valid"), name


def test_awkward_1_can_use_the_manuals_recipe(python, reco, objects, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "export.md").read_text()
    recipe = page.partition("## PocketCoffea")[2].partition("```python")[2].partition("```")[0]
    mh.export("default", tmp_path / "neutrino.onnx")
    lepton, jets, met = (objects[name][:50] for name in ("lepton", "jets", "met"))
    given = [lepton[[*VECTOR, "pdgId"]], jets[[*VECTOR, "btag"]], met[["pt", "phi"]]]
    code = f"""{recipe}
lepton, jets, met = map(ak.Array, {[each.tolist() for each in given]})
print(reconstruct(lepton, jets, met, jets.btag).eta.tolist())"""
    printed = subprocess.check_output([python], input=code, text=True, cwd=tmp_path)
    np.testing.assert_allclose(json.loads(printed), reco(**objects).eta[:50], atol=2e-3)


def test_export_refuses_what_it_cannot_do(reco, tmp_path):
    path = tmp_path / "model.monster"
    reco.model.save(path)
    with pytest.raises(mh.InputError, match="is not a graph"):
        mh.export(path, path)
    with pytest.raises(mh.InputError, match="only adaptive"):
        mh.export(path, tmp_path / "model.onnx", estimator="lbfgs")
