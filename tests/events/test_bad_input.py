"""A bad event costs that event alone; a bad call is an error that names the fix."""

import awkward as ak
import numpy as np
import pytest
from plain_events import VECTOR, assert_same, column, distance, momenta, plain, rows, truth

import monster_hep as mh

DAMAGE = {
    "pt": [np.nan, np.inf, -np.inf, -5.0, 2e7, 1e38],
    "eta": [np.nan, np.inf, -999.0, 1e30],
    "phi": [np.nan, -np.inf, 999.0],
    "mass": [np.nan, np.inf, -999.0, 1e20],
}


def with_field(arguments, name, field, values):
    return arguments | {name: ak.with_field(arguments[name], values, field)}


def damaged(arguments, rng, share):
    """Spoil values at random; return the arguments and which events were hit."""
    hit = np.zeros(len(arguments["met"]), bool)
    for name, fields in (("lepton", VECTOR), ("met", ("pt", "phi")), ("jets", VECTOR)):
        for field in fields:
            original = arguments[name][field]
            values = ak.ravel(original).to_numpy().copy()
            chosen = rng.random(len(values)) < share
            values[chosen] = rng.choice(DAMAGE[field], chosen.sum())
            if name == "jets":
                values, chosen = (ak.unflatten(x, ak.num(original)) for x in (values, chosen))
                chosen = ak.any(chosen, axis=1).to_numpy()
            arguments, hit = with_field(arguments, name, field, values), hit | chosen
    return arguments, hit


@pytest.mark.parametrize(
    ("model", "estimator", "count"),
    [("default", None, 1_000_000), ("paper", None, 4000)]
    + [("default", name, 2000) for name in ("lbfgs", "empirical", "sample")],
)
def test_random_damage_costs_only_the_damaged_events(model, estimator, count):
    reco, source = mh.NeutrinoReconstructor(model, estimator=estimator), np.arange(count) % 2000
    arguments, hit = damaged(rows(plain(), source), np.random.default_rng(1), 0.03)
    result = reco(**arguments)
    assert 0.3 < hit.mean() < 0.7
    np.testing.assert_array_equal(ak.is_none(result).to_numpy(), hit)
    assert_same(result[~hit], reco(**plain())[source[~hit]], flips=int(estimator is not None))
    assert all(np.isfinite(values).all() for values in reco.flat(**arguments).columns.values())
    baseline = ak.drop_none(mh.solve_w_mass(arguments["lepton"], arguments["met"]))
    assert all(np.isfinite(column(baseline[field])).all() for field in baseline.fields)


@pytest.mark.parametrize(
    ("model", "estimator"), [("default", None), ("default", "lbfgs"), ("paper", None)]
)
def test_extreme_but_possible_events_all_get_finite_answers(model, estimator):
    rng, count = np.random.default_rng(2), 3000

    def vectors(shape, least, eta):
        pt = np.exp(rng.uniform(np.log(least), np.log(6900), shape))
        angles = {"eta": rng.uniform(-eta, eta, shape), "phi": rng.uniform(-4, 4, shape)}
        return ak.zip({"pt": pt, **angles, "mass": pt * rng.uniform(0, 1, shape) * (eta > 5)})

    jets = vectors((count, 8), 1, 6)
    reco = mh.NeutrinoReconstructor(model, estimator=estimator)
    result = reco.flat(vectors(count, 1.1, 5), jets, vectors(count, 1e-3, 1), btag=jets.phi > 1)
    assert result.counts()["ok"] == count


def test_each_cause_is_counted(reco):
    arguments = rows(plain(), np.flatnonzero(ak.num(plain()["jets"]) > 1)[:8])
    only = np.eye(8, dtype=bool)
    arguments = with_field(arguments, "lepton", "pt", np.where(only[2], 8000, 50))
    arguments = with_field(arguments, "met", "pt", np.where(only[3], -1, 50))
    jet_pt = arguments["jets"].pt + 8000 * (only[4] & (ak.local_index(arguments["btag"]) == 0))
    arguments = with_field(arguments, "jets", "pt", jet_pt)
    arguments |= {
        "lepton": arguments["lepton"].mask[~only[0]],
        "met": arguments["met"].mask[~only[1]],
    }
    result = reco.flat(**arguments, met_resolution=[20, 20, 20, 20, 20, np.inf, 0, 20])
    causes = {"no_lepton", "no_met", "bad_lepton", "bad_met", "bad_jet", "bad_resolution"}
    expected = dict.fromkeys(causes, 1) | {"ok": 2}
    assert {cause: n for cause, n in result.counts().items() if n} == expected


def scaled(arguments, factor):
    for name in ("lepton", "jets", "met"):
        arguments = with_field(arguments, name, "pt", arguments[name].pt * factor)
    return arguments


BAD_CALLS = {
    "met has 1 events but lepton has 9": lambda a: a | {"met": a["met"][:1]},
    "jets has 8 events": lambda a: a | {"jets": a["jets"][1:]},
    "met_resolution has 1 events": lambda a: a | {"met_resolution": [20.0]},
    "btag and jets differ": lambda a: a | {"btag": a["btag"][:, 1:]},
    "btag must hold a list": lambda a: a | {"btag": np.ones(9, bool)},
    "needs the argument btag": lambda a: a | {"btag": None},
    "holds 0.25: compare a score": lambda a: a | {"btag": a["btag"] * 0 + 0.25},
    "holds -1": lambda a: a | {"btag": a["btag"] * 2 - 1},
    "holds 3": lambda a: a | {"btag": a["btag"] * 3},
    "lepton holds more than one.*ak.firsts": lambda a: a | {"lepton": a["jets"]},
    "jets needs the fields mass or energy": lambda a: a | {"jets": a["jets"][list(VECTOR[:3])]},
    "lepton needs the fields eta or pz": lambda a: a | {"lepton": a["met"]},
    "met must hold records": lambda a: a | {"met": a["met"].pt},
    "met must be an array": lambda a: a | {"met": 3.0},
    "pass units='MeV'": lambda a: scaled(a, 1000),
    "pass units='GeV'": lambda a: a | {"units": "MeV"},
    "units must be": lambda a: a | {"units": "TeV"},
    "met_resolution is 4 GeV": lambda a: a | {"met_resolution": 4},
    "top_mass is 172500 GeV": lambda a: a | {"top_mass": 172_500},
    "needs xx > 0": lambda a: a | {"met_covariance": (400, 900, 400)},
    "not both": lambda a: a | {"met_resolution": 20, "met_covariance": (400, 0, 400)},
    "met_covariance is .xx, xy, yy": lambda a: a | {"met_covariance": a["met"]},
    "met_resolution is 400 GeV": lambda a: a | {"met_resolution": np.float32(400)},
    "met_resolution is nan": lambda a: a | {"met_resolution": np.nan},
    "give variances as met_covariance": lambda a: (
        a | {"met_resolution": np.linspace(18, 30, 9) ** 2}
    ),
    "event must hold an integer": lambda a: a | {"event": a["event"] * 0.5},
    "unknown argument pileup": lambda a: a | {"pileup": a["event"]},
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_a_bad_call_names_its_fix(reco, message):
    with pytest.raises(mh.InputError, match=message):
        reco(**BAD_CALLS[message](plain(9)))


@pytest.mark.parametrize("chunk", [slice(9), slice(4, 5), slice(3, 5)], ids=str)
def test_one_wild_event_costs_only_itself_in_any_chunk(reco, chunk):
    wild = np.arange(9) == 4
    part = rows(scaled(plain(9), np.where(wild, 1000, 1)), chunk)
    for result in (reco(**part), mh.solve_w_mass(part["lepton"], part["met"])):
        assert ak.is_none(result).tolist() == wild[chunk].tolist()


@pytest.mark.parametrize("name", ["lepton", "met"])
def test_the_baseline_judges_units_too(name):
    arguments = with_field(plain(50), name, "pt", plain(50)[name].pt * 1000)
    with pytest.raises(mh.InputError, match=f"the pt of {name} is .* one unit"):
        mh.solve_w_mass(arguments["lepton"], arguments["met"])


@pytest.mark.parametrize("name", ["lepton", "jets", "met"])
def test_a_record_whose_two_coordinate_systems_disagree(reco, name):
    def with_cartesian(factor):
        record = plain(50)[name]
        record["px"], record["py"] = (factor * record.pt * f(record.phi) for f in (np.cos, np.sin))
        return plain(50) | {name: record}

    assert_same(reco(**with_cartesian(1)), reco(**plain(50)))
    with pytest.raises(mh.InputError, match=f"{name}.*disagree"):
        reco(**with_cartesian(1.03))


def test_an_event_without_a_resolution_is_answered_untold(reco):
    given = ak.Array([None, np.nan, 0, -999])
    assert_same(reco(**plain(4), met_resolution=given), reco(**plain(4)))


@pytest.mark.parametrize("resolution", [4.0, 120.0, 160.0])
def test_a_resolution_beyond_the_trained_range_has_honest_errors(reco, resolution):
    arguments, true, chosen = plain(), truth(), np.arange(2000) % 3 == 0
    x, y = momenta(true)[:2] + resolution * np.random.default_rng(0).normal(size=(2, 2000))
    met = ak.zip({"pt": np.hypot(x, y), "phi": np.arctan2(y, x)})
    arguments["met"] = ak.where(chosen, ak.values_astype(met, np.float32), arguments["met"])
    result = reco(**arguments, met_resolution=np.where(chosen, resolution, 22))
    assert not ak.any(ak.is_none(result))
    assert 0.62 < (distance(result, true) < column(result.dp68))[chosen].mean() < 0.85


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "mode"}, "adaptive, on_shell, unconstrained, median"),
        ({"model": "paper", "estimator": "on_shell"}, "one of component, lbfgs"),
        ({"threads": 0}, "threads"),
        ({"draws": 2.5}, "draws"),
        ({"draws": 10**9}, "draws"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(mh.InputError, match=message):
        mh.NeutrinoReconstructor(**options)
