"""The GPU path. Those marked cuda need a card; the others prove placement with fake tensors."""

import pickle

import awkward as ak
import numpy as np
import pytest
import torch
from plain_events import assert_same, column, plain, rows, truth
from top_events import arguments_for
from torch._subclasses.fake_tensor import FakeTensorMode

import monster_hep as mh
from monster_hep.density.densities import Densities

MODELS = ("default", "paper")


def on_gpu(arguments):
    pytest.importorskip("cupy")
    return {name: ak.to_backend(values, "cuda") for name, values in arguments.items()}


def test_an_absent_device_is_an_error():
    absent = f"cuda:{torch.cuda.device_count()}"
    with pytest.raises(mh.DeviceError, match="CUDA devices"):
        mh.NeutrinoReconstructor(device=absent)
    with pytest.raises(mh.DeviceError, match="CUDA devices"):
        mh.train(mh.sample_path(), "unused.monster", device=absent)
    with pytest.raises(mh.DeviceError, match="'cpu', 'cuda'"):
        mh.NeutrinoReconstructor(device="gpu")


@pytest.mark.parametrize("model", [*MODELS, "lepton_jets", "dilepton"])
def test_everything_stays_on_the_device_and_no_value_is_read(model):
    # Fake tensors raise on mixed devices, and on anything that would wait for the GPU.
    reco = mh.NeutrinoReconstructor(model)
    arguments = arguments_for("dilepton", 5) if model == "dilepton" else plain(5)
    module, padded = reco.module(), mh.pad_events(**arguments, model=model)
    with FakeTensorMode():
        for layer in module.modules():
            for store in (layer._parameters, layer._buffers):
                store |= {
                    k: torch.empty(v.shape, device="meta")
                    for k, v in store.items()
                    if v is not None
                }
        examples = padded.map(lambda x: torch.ones(x.shape, dtype=x.dtype, device="meta"))
        event, jets = examples.event, examples.slots
        results = module.answers(event, jets, (*module.ESTIMATORS, "posterior"))
        densities = Densities(reco.info, results[-1], event[1:3], None)
        results.append(densities.estimate("empirical", seed=0, draws=8, max_iterations=1))
        results.append(module.loss(examples))
    assert {(result.device.type, result.shape[-1]) for result in results} == {("meta", 5)}


@pytest.mark.parametrize("estimator", [None, "empirical"])
def test_the_gpus_code_gives_the_same_on_the_cpu(estimator):
    arguments = plain() | {"met_resolution": np.where(np.arange(2000) % 9, 30.0, 200)}
    arguments |= {name: arguments[name][:, ::-1] for name in ("jets", "btag")}
    for name, event in (("jets", 3), ("lepton", 5)):
        spoilt = arguments[name].pt * np.where(np.arange(2000) == event, np.nan, 1)
        arguments[name] = ak.with_field(arguments[name], spoilt, "pt")
    result, expected = (
        mh.NeutrinoReconstructor(estimator=estimator, device=device)(**arguments)
        for device in ("torch", "cpu")
    )
    assert_same(result, expected, flips=2)


@pytest.mark.cuda
@pytest.mark.parametrize("estimator", [None, "component", "lbfgs", "empirical", "sample"])
@pytest.mark.parametrize("model", MODELS)
def test_host_arrays_give_the_cpus_answers(model, estimator):
    arguments = rows(plain(), np.arange(6000) % 2000)  # enough to be cleaned on the device
    arguments["lepton"] = ak.mask(arguments["lepton"], np.arange(6000) % 7 > 0)
    gpu = mh.NeutrinoReconstructor(model, estimator=estimator, device="cuda")
    expected = mh.NeutrinoReconstructor(model, estimator=estimator)(**arguments)
    assert_same(gpu(**arguments), expected, flips=6)
    assert_same(pickle.loads(pickle.dumps(gpu))(**rows(arguments, slice(1, 2))), expected[1:2])
    assert len(gpu(**rows(arguments, slice(0)))) == 0


@pytest.mark.cuda
def test_arrays_on_the_gpu_stay_there(reco):
    arguments = plain()
    arguments["lepton"] = ak.mask(arguments["lepton"], np.arange(2000) % 7 > 0)
    arguments |= {name: arguments[name][:, ::-1] for name in ("jets", "btag")}
    arguments = rows(arguments, slice(None, None, -1))
    resident, gpu = on_gpu(arguments), mh.NeutrinoReconstructor(device="cuda")
    pair = ("lepton", "met")
    for result, expected in (
        (mh.solve_w_mass(*map(resident.get, pair)), mh.solve_w_mass(*map(arguments.get, pair))),
        (gpu.posterior(**resident).sample(1), reco.posterior(**arguments).sample(1)),
        (gpu(**resident), reco(**arguments)),
    ):
        assert ak.backend(result) == "cuda"
        result = ak.to_backend(result, "cpu")
        assert_same(*(ak.firsts(x) if x.ndim > 1 else x for x in (result, expected)), flips=1)
    assert result.b_index.tolist() == expected.b_index.tolist()
    with pytest.raises(mh.DeviceError, match="device='cuda'"):
        reco(**resident)


@pytest.mark.cuda
def test_the_posterior_matches_the_cpus(reco):
    gpu = mh.NeutrinoReconstructor(device="cuda").posterior(**plain(200))
    cpu = reco.posterior(**plain(200))
    for result in (
        lambda posterior: posterior.log_prob(truth(200)),
        lambda posterior: posterior.interval("pz").low,
        lambda posterior: posterior.marginal("eta", [0.5])[:, 0],
    ):
        np.testing.assert_allclose(column(result(gpu)), column(result(cpu)), rtol=0.01, atol=0.05)


@pytest.mark.cuda
def test_many_chunks_are_right_and_take_no_more_memory(reco):
    gpu, expected, peaks = mh.NeutrinoReconstructor(device="cuda"), reco(**plain()), []
    for repeats in (2000, 6000):
        chosen = np.tile(np.arange(2000), repeats)
        torch.cuda.reset_peak_memory_stats()
        result = gpu(**rows(plain(), chosen))
        peaks.append(torch.cuda.max_memory_allocated())
        assert_same(result[::7], expected[chosen[::7]])
    assert peaks[1] < 2 * peaks[0]


@pytest.mark.cuda
def test_bad_events_and_calls_are_caught_on_the_gpu():
    gpu, arguments = mh.NeutrinoReconstructor(device="cuda"), rows(plain(), np.arange(6000) % 3)
    spoilt = np.arange(6000) % 3 == 1
    jets = ak.with_field(
        arguments["jets"], arguments["jets"].pt * np.where(spoilt, np.nan, 1), "pt"
    )
    assert ak.is_none(gpu(**arguments | {"jets": jets})).tolist() == spoilt.tolist()
    with pytest.raises(mh.InputError, match="btag"):
        gpu(**arguments | {"btag": arguments["btag"] * 0.5 + 0.1})


@pytest.mark.cuda
@pytest.mark.parametrize("model", ["lepton_jets", "dilepton"])
def test_the_ttbar_models_are_fine_tuned_on_the_gpu(model, tmp_path):
    info = mh.train(
        mh.sample_path(model), tmp_path / "gpu.monster", init=model, device="cuda", epochs=2
    )
    assert info.provenance["validation"][0]["p68"] < 130


@pytest.mark.cuda
def test_training_on_the_gpu_learns_and_runs_on_the_cpu(tmp_path):
    path = tmp_path / "gpu.monster"
    settings = {"read": mh.ReadOptions(truth="GenNu"), "epochs": 20, "batch_size": 64}
    info = mh.train(mh.sample_path(), path, device="cuda", harden=True, **settings)
    assert info.provenance["validation"][0]["p68"] < 90
    assert not ak.any(ak.is_none(mh.NeutrinoReconstructor(path)(**plain(50))))
