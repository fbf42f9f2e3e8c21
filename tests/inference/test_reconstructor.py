import pickle

import awkward as ak
import numpy as np
import pytest
import torch
import vector
from coffea_jobs import needs_recent_coffea
from plain_events import VECTOR, assert_same, column, distance, momenta, plain, rows, tree, truth

import monster_hep as mh
from benchmarks.speed.plain import Plain
from monster_hep.nn.networks.paper import paper_features

MODELS = ("default", "paper")


def as_vectors(array):
    return vector.zip({field: array[field] for field in VECTOR})


@pytest.mark.parametrize("model", MODELS)
def test_it_beats_the_w_mass_solution(model):
    arguments = plain()
    ours = distance(mh.NeutrinoReconstructor(model)(**arguments), truth())
    baseline = distance(mh.solve_w_mass(arguments["lepton"], arguments["met"]), truth())
    assert np.quantile(ours, 0.68) < 0.87 * np.quantile(baseline, 0.68)


@pytest.mark.parametrize(
    ("model", "estimator"),
    [("default", "on_shell"), ("default", "unconstrained"), *((m, "component") for m in MODELS)],
)
def test_onnx_and_torch_agree_with_a_float64_run(model, estimator):
    reco, padded = mh.NeutrinoReconstructor(model, estimator=estimator), mh.pad_events(**plain())

    def by_hand(dtype):
        tensors = (tensor.to(dtype) for tensor in padded[:3])
        answer = reco.module().to(dtype)(*tensors, padded.mask, estimator).numpy()
        return ak.zip(dict(zip(("pt", "eta", "phi", "dp68"), answer.T, strict=False)))

    assert_same(reco(**plain()), by_hand(torch.float64), flips=1)
    assert_same(by_hand(torch.float32), by_hand(torch.float64), flips=1)


def test_the_papers_network_is_stock_layers_with_153k_parameters():
    ours, stock = mh.NeutrinoReconstructor("paper").module(), Plain().eval()
    assert round(sum(p.numel() for p in ours.parameters()), -3) == 153_000

    def copy_attention(attention, block):
        parts = (block.query, block.key, block.value)
        attention.in_proj_weight.data = torch.cat([part.weight for part in parts])
        attention.in_proj_bias.data = torch.cat([part.bias for part in parts])
        attention.out_proj.load_state_dict(block.output.state_dict())

    for layer, block in zip(stock.encoder.layers, ours.encoder, strict=True):
        copy_attention(layer.self_attn, block)
        layer.norm1, layer.norm2 = block.attention_norm, block.feed_forward[0]
        layer.linear1, layer.linear2 = block.feed_forward[1], block.feed_forward[4]
    last = ours.class_attention
    copy_attention(stock.attention, last)
    stock.query_norm, stock.feed_forward = last.attention_norm, last.feed_forward
    stock.encoder.norm, stock.class_token = ours.encoder_norm, ours.class_token
    stock.head = ours.head

    padded = mh.pad_events(**plain(50))
    event, jets = torch.cat((padded.lepton, padded.met), 1).T, padded.jets.permute(2, 1, 0)
    inputs = []
    for name, features in zip(("met", "lepton", "jet"), paper_features(event, jets), strict=True):
        layer = getattr(ours, name)
        getattr(stock, name).load_state_dict(layer.state_dict(), strict=False)
        tokens = features.reshape(len(features), -1, 50).permute(2, 1, 0)
        inputs.append((tokens - layer.mean) / layer.width)
    padding = torch.cat((torch.zeros(50, 2, dtype=torch.bool), ~padded.mask), 1)
    (posterior,) = ours.answers(event, jets, ("posterior",))
    torch.testing.assert_close(posterior[6:].T, stock(*inputs, padding), atol=1e-3, rtol=1e-3)


def test_padding_cleans_cuts_sorts_and_keeps_ten():
    lepton = ak.Array([{"pt": 40.0, "eta": 1.0, "phi": 3.1, "pdgId": -13}, None, None])
    dropped = [(90.0, 1.1, -3.1), (24.0, 0.0, 0.0), (80.0, 2.6, 0.0)]
    jets = [dict(zip(VECTOR, (*jet, 5.0), strict=True)) for jet in dropped]
    jets += [{"pt": 30.0 + i, "eta": -1.0, "phi": 0.1 * i, "mass": 5.0} for i in range(11)]
    jets = ak.Array([jets, jets[:2], []])
    met = ak.Array([{"pt": 30.0, "phi": 0.0}] * 3)
    padded = mh.pad_events(lepton, jets, met, btag=ak.values_astype(jets.pt == 40, np.int32))
    assert padded.valid.tolist() == [True, False, False]
    assert padded.jets[0, :, 0].tolist() == list(range(40, 30, -1))
    assert padded.jets[0, :, 4].tolist() == [1] + [0] * 9
    assert padded.jet_index[0].tolist() == list(range(13, 3, -1))
    assert padded.mask.sum(1).tolist() == [10, 0, 0]
    assert padded.lepton[0, 4] == 1


def test_the_result_adds_to_nanoevents_and_to_vectors(reco, events, objects):
    events["Neutrino"] = reco(**objects, top_mass=173)
    assert np.mean(abs(column((objects["lepton"] + events.Neutrino).mass) - 80.38) < 0.3) > 0.2
    b_jet = ak.firsts(events.Jet[ak.singletons(events.Neutrino.b_index)])
    top = objects["lepton"] + events.Neutrino + b_jet
    assert np.nanmedian(column(top.mass)) == pytest.approx(170, abs=8)

    lepton = as_vectors(plain()["lepton"])
    w = lepton + mh.NeutrinoReconstructor(estimator="on_shell")(**plain() | {"lepton": lepton})
    np.testing.assert_allclose(column(w.mass), 80.38, atol=0.3)


@needs_recent_coffea
def test_delphes_events_with_their_misleading_met(reco, data_dir):
    from coffea.nanoevents import DelphesSchema, NanoEventsFactory

    files = {str(data_dir / "delphes.root"): "Delphes"}
    events = NanoEventsFactory.from_root(files, schemaclass=DelphesSchema).events()
    lepton, met = ak.firsts(events.Muon), events.MissingET
    right_met = ak.zip({"pt": met.MET, "phi": met.Phi})
    result = reco(lepton, events.Jet, met, btag=events.Jet.BTag)
    assert_same(result, reco(lepton, events.Jet, right_met, btag=events.Jet.BTag > 0))
    masses = ak.drop_none((lepton + result).mass).to_numpy()
    assert len(masses) > 5
    assert 60 < np.median(masses) < 81
    assert_same(mh.solve_w_mass(lepton, met), mh.solve_w_mass(lepton, right_met))


def transformed(arguments, turn=0.0, mirror_y=1, mirror_z=1):
    def move(array):
        array = ak.with_field(array, mirror_y * ak.values_astype(array.phi, float) + turn, "phi")
        return ak.with_field(array, mirror_z * array.eta, "eta") if "eta" in array.fields else array

    return {name: move(x) if x.fields else x for name, x in arguments.items()}


@pytest.mark.parametrize("symmetry", [{"turn": 2.1}, {"mirror_y": -1}, {"mirror_z": -1}], ids=str)
@pytest.mark.parametrize("case", ["ordinary", "zero MET", "central lepton", "nothing else"])
def test_the_default_model_has_the_detectors_symmetries(reco, symmetry, case):
    arguments = plain(500)
    if case in ("zero MET", "nothing else"):
        arguments["met"] = ak.zip({"pt": np.zeros(500), "phi": np.zeros(500)})
    if case in ("central lepton", "nothing else"):
        arguments["lepton"] = ak.with_field(arguments["lepton"], np.zeros(500), "eta")
    if case == "nothing else":
        arguments |= {name: arguments[name][:, :0] for name in ("jets", "btag")}
    moved = transformed(arguments, **symmetry)
    if case == "zero MET":
        moved["met"] = arguments["met"]  # a vector of no length has no direction to turn
    result = reco(**arguments)
    assert not ak.any(ak.is_none(result))
    assert_same(reco(**moved), transformed({"neutrino": result}, **symmetry)["neutrino"])


def test_jet_order_changes_only_the_b_index(reco):
    arguments = plain()
    reversed_ = arguments | {name: arguments[name][:, ::-1] for name in ("jets", "btag")}
    forward, backward = reco(**arguments), reco(**reversed_)
    np.testing.assert_array_equal(momenta(forward), momenta(backward))
    assert backward.b_index.tolist() == (ak.num(arguments["jets"]) - 1 - forward.b_index).tolist()


def test_the_b_jet_is_right_as_often_as_it_says(reco):
    result = reco(**plain(), top_mass=173)
    assert ak.is_none(result.b_index).tolist() == (ak.num(plain()["jets"]) == 0).tolist()
    right = column(ak.firsts(tree().Jet_origin[ak.singletons(result.b_index)]) == 1)
    assert np.nanmean(right) == pytest.approx(column(result.b_prob).mean(), abs=0.035)
    assert np.nanmean(right) > 0.55


@pytest.mark.parametrize("model", MODELS)
def test_pickling_after_use_needs_no_file(model, tmp_path):
    path = tmp_path / "copy.monster"
    mh.NeutrinoReconstructor(model).model.save(path)
    reco = mh.NeutrinoReconstructor(path)
    expected = reco(**plain(20))
    path.unlink()
    assert pickle.loads(pickle.dumps(reco))(**plain(20)).tolist() == expected.tolist()


def test_threads_give_the_same_rows(reco):
    arguments = rows(plain(), np.arange(40_000) % 2000)
    assert_same(mh.NeutrinoReconstructor(threads=2)(**arguments), reco(**arguments))


def test_the_fingerprint_follows_what_changes_the_answer():
    def fingerprint(*model, **options):
        return mh.NeutrinoReconstructor(*model, **options).fingerprint

    assert fingerprint() == fingerprint(threads=2, seed=3)
    others = [{"estimator": "sample"}, {"estimator": "sample", "seed": 1}, {"model": "paper"}, {}]
    assert len({fingerprint(**options) for options in others}) == 4
