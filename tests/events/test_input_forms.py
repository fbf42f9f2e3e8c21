"""However the same events are held, the answer is the same."""

from functools import cache

import awkward as ak
import numpy as np
import pytest
import vector
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_events import VECTOR, assert_same, column, plain, rows

import monster_hep as mh

COUNT = 120
ESTIMATORS = ("component", "lbfgs", "empirical", "sample")
METHODS = [("default", name) for name in ("on_shell", "unconstrained", *ESTIMATORS)]
METHODS += [("paper", name) for name in ESTIMATORS]


def each(arguments, change, names=("lepton", "jets", "met")):
    return arguments | {name: change(arguments[name]) for name in names}


def cartesian(array, names=("px", "py", "pz", "E")):
    wide = ak.values_astype(array, np.float64)
    if "eta" not in array.fields:
        return ak.zip({names[0]: wide.pt * np.cos(wide.phi), names[1]: wide.pt * np.sin(wide.phi)})
    p4 = vector.zip({field: wide[field] for field in VECTOR})
    fields = dict(zip(names, (p4.px, p4.py, p4.pz, p4.E), strict=True))
    return ak.zip(fields | ({"pdgId": array.pdgId} if "pdgId" in array.fields else {}))


def as_union(arguments):
    lepton = arguments["lepton"]
    is_muon = abs(lepton.pdgId) == 13
    parts = [
        ak.singletons(ak.mask(ak.zip({f: lepton[f] for f in VECTOR}, with_name=name), keep))
        for name, keep in (("Electron", ~is_muon), ("Muon", is_muon))
    ]
    return arguments | {"lepton": ak.firsts(ak.concatenate(parts, axis=1))}


def zero_padded(arguments):
    def pad(values):
        return ak.to_numpy(ak.fill_none(ak.pad_none(values, 14, clip=True), 0))

    jets = ak.zip({field: pad(arguments["jets"][field]) for field in VECTOR})
    return arguments | {"jets": jets, "btag": pad(arguments["btag"] * 1)}


def with_unused_jets(arguments):
    twin = ak.unflatten(arguments["lepton"][list(VECTOR)], 1)
    extra = ak.concatenate([twin, ak.with_field(twin, twin.eta * 0 + 4.5, "eta")], axis=1)
    jets = ak.concatenate([arguments["jets"], extra], axis=1)
    return arguments | {"jets": jets, "btag": ak.concatenate([arguments["btag"], extra.pt > 0], 1)}


def strided(array):
    doubled = ak.to_packed(array[np.repeat(np.arange(len(array)), 2)])
    return doubled[::2]


def through_arrow(array):
    return ak.from_arrow(ak.to_arrow(array.mask[np.ones(len(array), bool)]))


ALL = ("lepton", "jets", "met", "btag", "event")
FORMS = {
    "float64": lambda a: each(a, lambda x: ak.values_astype(x, np.float64)),
    "cartesian": lambda a: each(a, cartesian),
    "x y z t": lambda a: each(a, lambda x: cartesian(x, "xyzt")),
    "upper case": lambda a: each(a, lambda x: ak.zip({f.upper(): x[f] for f in x.fields})),
    "vector": lambda a: each(a, lambda x: vector.zip({f: x[f] for f in x.fields})),
    "record of lists": lambda a: each(a, lambda x: ak.Array({f: x[f] for f in x.fields})),
    "lists of one": lambda a: each(a, lambda x: ak.unflatten(x, 1), ("lepton", "met")),
    "padded lepton list": lambda a: each(a, lambda x: ak.pad_none(x[:, None], 2), ("lepton",)),
    "union": as_union,
    "integer tags": lambda a: each(a, lambda x: ak.values_astype(x, np.uint32), ("btag",)),
    "float tags": lambda a: each(a, lambda x: x * 1.0, ("btag",)),
    "None-padded": lambda a: each(a, lambda x: ak.pad_none(x, 14, clip=True), ("jets", "btag")),
    "zero-padded": zero_padded,
    "unused jets": with_unused_jets,
    "strided": lambda a: each(a, strided, ALL),
    "only jets strided": lambda a: each(a, strided, ("jets",)),
    "sliced": lambda a: each(a, lambda x: ak.concatenate([x, x])[len(x) :], ALL),
    "masked": lambda a: each(a, lambda x: x.mask[np.ones(len(x), bool)], ALL),
    "arrow": lambda a: each(a, through_arrow, ALL),
    "python lists": lambda a: each(a, ak.to_list, ALL),
}


@cache
def reference(model, estimator):
    reco = mh.NeutrinoReconstructor(model, estimator=estimator, draws=16)
    return reco, reco(**plain(COUNT))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("model", ["default", "paper"])
def test_every_form_gives_the_clean_answer(model, form):
    reco, expected = reference(model, None)
    result = reco(**FORMS[form](plain(COUNT)))
    assert_same(result, expected)


@pytest.mark.parametrize(("model", "estimator"), METHODS)
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(
    order=st.lists(st.integers(0, COUNT - 1), min_size=1, max_size=40),
    cut=st.integers(0, 40),
    form=st.sampled_from(sorted(FORMS.keys() - {"python lists"})),
)
def test_any_chunking_order_or_layout_gives_the_same_rows(model, estimator, order, cut, form):
    reco, expected = reference(model, estimator)
    arguments = FORMS[form](rows(plain(COUNT), order))
    chunks = [reco(**rows(arguments, part)) for part in (slice(cut), slice(cut, None))]
    assert_same(ak.concatenate(chunks), expected[order])


def test_mev_is_answered_in_mev(reco):
    def in_mev(array):
        return ak.zip({f: array[f] * (1000 if f in ("pt", "mass") else 1) for f in array.fields})

    gev, mev = plain(COUNT), each(plain(COUNT), in_mev)
    result = reco(**mev, units="MeV", met_resolution=22_000)
    expected = reco(**gev, met_resolution=22)
    for field in ("pt", "dp68"):
        np.testing.assert_allclose(column(result[field]), 1000 * column(expected[field]), 2e-3)
    baseline = mh.solve_w_mass(mev["lepton"], mev["met"], units="MeV")
    expected = mh.solve_w_mass(gev["lepton"], gev["met"])
    np.testing.assert_allclose(column(baseline.pz), 1000 * column(expected.pz), 1e-3, 50)
    posteriors = reco.posterior(**mev, units="MeV"), reco.posterior(**gev)
    ours, theirs = (column(p.log_prob(p.sample(1)[:, 0])) for p in posteriors)
    np.testing.assert_allclose(ours, theirs, atol=0.01)
    ours, theirs = (column(p.interval("w_mass").low) for p in posteriors)
    np.testing.assert_allclose(ours, 1000 * theirs, 1e-4)


@pytest.mark.parametrize("chosen", [slice(0), slice(1), np.zeros(2000, bool)], ids=["0", "1", "no"])
@pytest.mark.parametrize("estimator", [None, "lbfgs"])
def test_tiny_chunks_have_the_usual_type(objects, chosen, estimator):
    reco, part = mh.NeutrinoReconstructor(estimator=estimator), rows(objects, chosen)
    assert reco(**part).type.content == reco(**rows(objects, slice(5))).type.content
    posterior = reco.posterior(**part)
    results = (posterior.sample(2), posterior.interval("pz"), posterior.marginal("pt", [1, 2]))
    results += (posterior.parameters, mh.solve_w_mass(part["lepton"], part["met"]))
    assert {len(result) for result in results} == {len(part["met"])}


def test_untyped_empty_arrays(reco):
    nothing = ak.Array([])
    assert reco(nothing, nothing, nothing, btag=nothing).tolist() == []
    no_jets = ak.Array([[], []])
    assert (
        reco(ak.Array([None, None]), no_jets, plain(2)["met"], btag=no_jets).tolist() == [None] * 2
    )
    result = reco(**plain(2) | {"jets": no_jets, "btag": no_jets})
    assert result.b_index.tolist() == [None, None]
    assert ak.all(result.pt > 0)


def test_a_masked_jet_list_is_an_event_without_jets(reco):
    arguments, keep = plain(COUNT), np.arange(COUNT) % 3 > 0
    emptied = each(arguments, lambda x: x[(arguments["jets"].pt > 0) & keep], ("jets", "btag"))
    assert_same(reco(**each(arguments, lambda x: x.mask[keep], ("jets",))), reco(**emptied))


def test_forty_jets_are_their_hardest_ten(reco):
    rng = np.random.default_rng(0)
    pt = np.sort(rng.uniform(26, 300, (5, 40)))[:, ::-1]
    arguments = plain(5)
    phi = column(arguments["lepton"].phi)[:, None] + rng.uniform(1, 5, pt.shape)
    jets = ak.zip({"pt": pt, "eta": rng.uniform(-2, 2, pt.shape), "phi": phi, "mass": pt / 10})
    many, ten = (arguments | {"jets": j, "btag": j.pt > 280} for j in (jets[:, ::-1], jets[:, :10]))
    assert_same(reco(**many), ak.with_field(found := reco(**ten), 39 - found.b_index, "b_index"))
