"""Both models of the whole ttbar event, on the bundled samples."""

import pickle
import tracemalloc

import awkward as ak
import numpy as np
import pytest
import torch
from coffea_jobs import open_events
from plain_events import column, distance, rows
from scipy.stats import gaussian_kde
from top_events import (
    CLASSES,
    MODELS,
    ORIGINS,
    TRUTH,
    all_right,
    arguments_for,
    assert_same_event,
    half_width,
    indices,
    p4,
    seen_event,
)

import monster_hep as mh

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference")
OWN_ESTIMATORS = ("unconstrained", "on_shell", "unfolding", "component")


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return request.param


@pytest.fixture(scope="module")
def reco(model):
    return CLASSES[model]()


@pytest.fixture(scope="module")
def given(model):
    return arguments_for(model)


@pytest.fixture(scope="module")
def answer(reco, given):
    return reco(**given, top_mass=173)


def changed(records, **functions):
    for name, function in functions.items():
        records = ak.with_field(records, function(records[name]), name)
    return records


def test_it_answers_every_event_and_is_near_the_truth(model, answer):
    true = seen_event(model)
    assert ak.count(answer.m_tt) == len(true)
    assert half_width(column(answer.m_tt / true.m_tt)) < 0.125
    assert ak.mean(abs(answer.m_tt - true.m_tt) < answer.m_tt_error) == pytest.approx(
        0.68, abs=0.04
    )
    assert ak.mean(answer.prob) == pytest.approx(all_right(model, answer, true)[1].mean(), abs=0.03)
    for name in TRUTH[model]:
        assert np.quantile(distance(answer[name], true[name]), 0.68) < 130
        assert ak.all(answer[name].mass == 173 * ("top" in name))


def test_no_jet_is_used_twice_and_prob_needs_them_all(model, answer, given):
    found = indices(model, answer)
    ordered = np.sort(found, axis=0)
    assert not ((ordered[1:] == ordered[:-1]) & (ordered[1:] >= 0)).any()
    assert (found < ak.num(given["jets"]).to_numpy()).all()
    assert ((column(answer.prob) > 0) == (found >= 0).all(0)).all()
    assert 0.2 < (found >= 0).all(0).mean() < 0.9


@pytest.mark.parametrize("jets", [0, 1, 2, 3])
def test_any_jet_count_is_answered(model, reco, given, jets):
    few = rows(given, slice(200))
    few |= {name: few[name][:, :jets] for name in ("jets", "btag")}
    answer, true = reco(**few, top_mass=173), seen_event(model, 200)
    assert ((indices(model, answer) >= 0).sum(0) <= jets).all()
    assert np.median(abs(column(answer.m_tt / true.m_tt) - 1)) < 0.25
    assert_same_event(model, reco(**rows(few, slice(1)), top_mass=173), answer[:1])


@pytest.mark.parametrize("estimator", OWN_ESTIMATORS)
@pytest.mark.parametrize(
    "change",
    [{"phi": lambda x: x + 1.1}, {"phi": lambda x: -x}, {"eta": lambda x: -x}],
    ids=["rotation", "mirror in y", "mirror in z"],
)
def test_the_answer_turns_with_the_event(model, given, change, estimator):
    reco, few = CLASSES[model](estimator=estimator), rows(given, slice(400))
    turned = few | {name: changed(few[name], **change) for name in ("lepton", "jets")}
    turned["met"] = changed(few["met"], **{k: f for k, f in change.items() if k == "phi"})
    expected = reco(**few)
    for name in TRUTH[model]:
        expected = ak.with_field(expected, changed(expected[name], **change), name)
    assert_same_event(model, reco(**turned), expected, flips=1)


def test_indices_count_the_jets_as_passed(model, reco, given, answer):
    soft = changed(given["jets"][:, :1], pt=lambda x: 0 * x + 10)
    jets = ak.concatenate([given["jets"], soft], axis=1)[:, ::-1]
    btag = ak.concatenate([given["btag"], soft.pt > 0], axis=1)[:, ::-1]
    found = reco(**given | {"jets": jets, "btag": btag}, top_mass=173)
    reversed_, last = indices(model, found), ak.num(jets).to_numpy() - 1
    restored = np.where(reversed_ < 0, -1, last - reversed_)
    assert (restored != indices(model, answer)).any(0).sum() <= 1  # jets of equal pT
    np.testing.assert_allclose(column(found.m_tt), column(answer.m_tt), rtol=1e-3)


def test_units(model, reco, given, answer):
    scaled = {name: lambda x: 1000 * x for name in ("pt", "mass")}
    in_mev = {name: changed(given[name], **scaled) for name in ("lepton", "jets")}
    in_mev["met"] = changed(given["met"], pt=scaled["pt"])
    found = reco(**given | in_mev, top_mass=173_000, units="MeV")
    for field in ("m_tt", "m_tt_error", (list(TRUTH[model])[-1], "mass"), ("neutrino", "pt")):
        np.testing.assert_allclose(column(found[field]), 1000 * column(answer[field]), rtol=5e-3)


def test_on_shell_neutrinos_have_the_ws_mass(model, given):
    answer, lepton = CLASSES[model](estimator="on_shell")(**given), given["lepton"]
    leptons = [lepton] if lepton.ndim == 1 else [lepton[lepton.charge == q][:, 0] for q in (1, -1)]
    for own, name in zip(leptons, TRUTH[model], strict=False):
        np.testing.assert_allclose((p4(own) + p4(answer[name])).mass, 80.38, atol=0.1)


def test_the_estimate_for_unfolding_shrinks_less(model, given, answer):
    unfolding, true = (
        CLASSES[model](estimator="unfolding")(**given, top_mass=173),
        seen_event(model),
    )
    top = list(TRUTH[model])[-1]
    for value in (lambda x: np.log(x.m_tt), lambda x: x[top].pt, lambda x: p4(x[top]).rapidity):
        slopes = [
            np.polyfit(column(value(true)), column(value(x)), 1)[0] for x in (answer, unfolding)
        ]
        assert slopes[0] < slopes[1] < 1.1


@pytest.mark.parametrize("device", ["torch", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("estimator", [*OWN_ESTIMATORS, "sample"])
def test_the_runtimes_agree(model, given, estimator, device):
    few = rows(given, slice(300))
    found, expected = (
        CLASSES[model](estimator=estimator, device=x)(**few) for x in (device, "cpu")
    )
    assert_same_event(model, found, expected, flips=2)


def test_it_is_pickled_and_lazy(model, reco, answer):
    reco, path = pickle.loads(pickle.dumps(reco)), mh.sample_path(model)
    objects = mh.select_objects(open_events(path, mode="dask"), model=model, top_mass=173)
    assert_same_event(model, reco(**objects.arguments()).compute(), answer)


def test_the_vectors_add_to_the_users(model, reco):
    events = mh.sample_events(model)[:50]
    ttbar = reco(**mh.select_objects(events, model=model).arguments())
    for name in TRUTH[model]:
        expected = p4(events.Jet) + p4(ttbar[name])
        assert ak.all(abs((events.Jet + ttbar[name]).mass / expected.mass - 1) < 1e-2)


def test_many_jets_cost_bounded_memory(model, reco, given):
    generator, peaks = np.random.default_rng(0), []
    for count in (2**15, 2**16):
        ends = {"pt": (26, 200), "eta": (-2.4, 2.4), "phi": (-3, 3), "mass": (3, 15)}
        jets = ak.zip({k: generator.uniform(*x, (count, 14)).astype("f") for k, x in ends.items()})
        crowded = rows(given, np.arange(count) % 2000) | {"jets": jets, "btag": jets.mass > 13}
        tracemalloc.start()
        answer = reco(**crowded)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert ak.count(answer.m_tt) == count
    assert peaks[1] - peaks[0] < 2**15 * 300  # bytes for each further event


def test_a_model_of_another_final_state_is_refused(model):
    with pytest.raises(mh.InputError, match=f"takes the model '{model}'"):
        CLASSES[model]("default")


class TestPosterior:
    def test_the_leading_assignments(self, model, reco, given, answer):
        leading = reco.posterior(**given, top_mass=173).assignments
        assert ak.all(ak.sum(leading.prob, axis=1) < 1.0001)
        assert ak.all(leading.prob[:, :-1] >= leading.prob[:, 1:])
        assert ak.min(ak.num(leading)) >= 1
        few = ak.num(given["jets"]) <= 1  # so that all are listed
        assert ak.all(abs(ak.sum(leading.prob[few], axis=1) - 1) < 1e-4)
        true = seen_event(model)

        def same(event):
            pairs = (
                (ak.fill_none(leading[k], -1), ak.fill_none(event[k], -1)) for k in ORIGINS[model]
            )
            return ak.all([a == b for a, b in pairs], axis=0)

        sure = answer.prob > 0.3
        chosen = ak.sum(leading.prob[same(answer)], axis=1)
        np.testing.assert_allclose(chosen[sure], answer.prob[sure], atol=1e-3)
        expected = ak.mean(ak.sum(leading.prob, axis=1))
        assert ak.mean(ak.any(same(true), axis=1)) == pytest.approx(expected, abs=0.04)

    def test_draws_are_whole_events_and_cover_the_truth(self, model, reco, given):
        draws, true = reco.posterior(**given, top_mass=173).sample(99), seen_event(model)
        one, other = (p4(draws[name]) for name in list(TRUTH[model])[-2:])
        assert ak.all(abs((one + other).mass / draws.m_tt - 1) < 1e-2)
        pairs = [(draws.m_tt, true.m_tt)]
        pairs += [
            (getattr(p4(draws[k]), x), getattr(true[k], x))
            for k in TRUTH[model]
            for x in ("pt", "pz")
        ]
        for drawn, value in pairs:
            rank = ak.sum(drawn < value, axis=1)
            assert ak.mean((rank >= 16) & (rank <= 83)) == pytest.approx(0.69, abs=0.05)

    def test_intervals_agree_with_draws(self, model, reco, given):
        posterior, top = reco.posterior(**rows(given, slice(30))), list(TRUTH[model])[-1]
        draws = posterior.sample(2000, seed=5)
        for name, drawn in {"m_tt": draws.m_tt, f"{top}_rapidity": p4(draws[top]).rapidity}.items():
            ends = posterior.interval(name, level=0.8)
            assert ak.mean((drawn > ends.low) & (drawn < ends.high)) == pytest.approx(0.8, abs=0.02)

    @pytest.mark.parametrize(("level", "error"), [(0.68, 0.009), (0.95, 0.004)])
    def test_every_interval_is_as_sharp_as_2048_draws(self, model, reco, given, level, error):
        posterior, tail = reco.posterior(**rows(given, slice(25))), (1 - level) / 2
        draws = posterior.sample(20_000, seed=5)
        drawn = {"m_tt": draws.m_tt}
        for name in TRUTH[model]:
            parts = ("px", "py", "pz", "pt", "eta", *("rapidity", "mass") * ("top" in name))
            drawn |= {f"{name}_{part}": getattr(p4(draws[name]), part) for part in parts}
        misses = []
        for name, values in drawn.items():
            ends = posterior.interval(name, level)
            outside = [
                ak.mean(x, axis=1).to_numpy() for x in (values < ends.low, values > ends.high)
            ]
            misses.append(np.sqrt(np.mean((np.array(outside) - tail) ** 2)))
        assert np.mean(misses) < error
        assert max(misses) < 2 * error

    def test_intervals_of_wild_events_are_ordered_and_in_range(self, model, reco, given):
        rng, wild = np.random.default_rng(0), rows(given, slice(200))
        for name in ("lepton", "jets", "met"):
            scale = np.exp(rng.uniform(0, 3, 200))
            wild[name] = ak.with_field(wild[name], wild[name].pt * scale, "pt")
        posterior, top = reco.posterior(**wild), list(TRUTH[model])[-1]
        for name, most in {"neutrino_eta": 20, f"{top}_rapidity": 20, "m_tt": 1e10}.items():
            low, high = (ak.drop_none(x) for x in ak.unzip(posterior.interval(name, 0.999)))
            assert len(low) > 150
            assert ak.all((-most < low) & (low <= high) & (high < most))

    def test_the_neutrinos_density_integrates_to_one(self, model, reco, given):
        """By importance sampling, from a smoothed histogram in eta, phi and m(l nu)."""
        count, one = 30_000, rows(given, slice(1))
        leptons = one["lepton"][0]
        leptons = [leptons] if model == "lepton_jets" else sorted(leptons, key=lambda x: -x.charge)
        draws, columns = reco.posterior(**one).sample(1000)[0], []
        for name, lepton in zip(TRUTH[model], leptons, strict=False):
            mass = (p4(draws[name]) + p4(ak.Array([lepton]))[0]).mass
            opening = (draws[name].phi - lepton.phi) % (2 * np.pi)
            columns += [draws[name].eta, opening, np.arcsinh(np.log(mass / 80.4) / 0.025)]
        proposal = gaussian_kde(np.array([column(x) for x in columns]), 0.5)
        sampled = proposal.resample(count, seed=1)
        points, ratio = {}, 1 / proposal(sampled)
        for name, lepton, (eta, opening, u) in zip(
            TRUTH[model], leptons, sampled.reshape(-1, 3, count), strict=False
        ):
            mass = 80.4 * np.exp(0.025 * np.sinh(u.clip(-5.9, 5.9)))
            pt = mass**2 / (2 * lepton.pt * (np.cosh(eta - lepton.eta) - np.cos(opening)))
            points[name] = ak.zip({"pt": pt, "eta": eta, "phi": opening + lepton.phi})
            # The volume in px, py and eta.
            ratio *= (
                2 * pt**2 * 0.025 * np.cosh(u) * (abs(opening - np.pi) < np.pi) * (abs(u) < 5.9)
            )
        posterior = reco.posterior(**rows(one, np.zeros(count, int)))
        ratio *= np.exp(column(posterior.log_prob(ak.zip(points, depth_limit=1))))
        assert ratio.std() / np.sqrt(count) < 0.02
        assert ratio.mean() == pytest.approx(1, abs=0.04)

    def test_the_whole_density_has_the_right_jacobian(self, model, reco, given):
        padded = mh.pad_events(**rows(given, slice(1)), model=model)
        frame = reco.module().predict(padded.event, padded.slots).coordinates
        frame = type(frame)(*(row.double() for row in frame.context))

        def physical(y):
            vectors = frame.decode(y[:, None])[:, 0]
            parts = vectors.split([3 + ("top" in name) for name in TRUTH[model]])
            rows = [torch.stack((x[0] * x[2].cos(), x[0] * x[2].sin(), x[1])) for x in parts]
            return torch.cat((*rows, vectors[-1:]))

        y = torch.linspace(-1, 1.3, frame.DIMENSIONS, dtype=torch.float64)
        back, log_jacobian = frame.encode(frame.decode(y[:, None]))
        np.testing.assert_allclose(back[:, 0], y, atol=1e-6)
        expected = -torch.autograd.functional.jacobian(physical, y).slogdet()[1]
        assert float(log_jacobian) == pytest.approx(float(expected), abs=1e-5)

    def test_estimators_of_the_density_climb_it(self, model, reco, given):
        few = rows(given, slice(40))
        density = {
            name: column(reco.posterior(**few).log_prob(CLASSES[model](estimator=name)(**few)))
            for name in ("sample", "empirical", "lbfgs")
        }
        assert density["sample"].mean() + 2 < density["empirical"].mean() < density["lbfgs"].mean()


@pytest.mark.parametrize("model", ["dilepton"], indirect=True)
class TestTwoLeptons:
    @pytest.mark.parametrize("estimator", [None, "sample"])
    def test_their_order_does_not_matter(self, model, given, estimator):
        reco = CLASSES[model](estimator=estimator)
        assert (
            reco(**given | {"lepton": given["lepton"][:, ::-1]}).tolist() == reco(**given).tolist()
        )

    @pytest.mark.parametrize("estimator", [*OWN_ESTIMATORS, "sample"])
    def test_conjugating_the_charges_exchanges_the_sides(self, model, given, estimator):
        reco = CLASSES[model](estimator=estimator)
        differ = given["lepton"].pt[:, 0] != given["lepton"].pt[:, 1]
        given = rows(given, differ)
        found = reco(**given | {"lepton": changed(given["lepton"], charge=lambda x: -x)})
        sides = {"neutrino": "antineutrino", "top": "antitop", "b_index": "bbar_index"}
        sides |= {other: one for one, other in sides.items()}
        expected = reco(**given)
        for name in expected.fields:
            assert found[sides.get(name, name)].tolist() == expected[name].tolist()

    def test_events_without_opposite_charges_are_none_with_their_cause(self, reco, given, answer):
        kind, leptons = np.arange(len(answer)) % 4, given["lepton"]
        leptons = ak.with_field(
            leptons, ak.where(kind == 1, abs(leptons.charge), leptons.charge), "charge"
        )
        spoilt = given | {"lepton": leptons[ak.local_index(leptons) >= (kind == 2)]}
        counts = reco.flat(**spoilt).counts()
        assert (counts["ok"], counts["same_charge"], counts["no_lepton"]) == (1000, 500, 500)
        expected = ak.mask(answer, (kind == 0) | (kind == 3))
        assert_same_event("dilepton", reco(**spoilt, top_mass=173), expected)

    def test_the_charge_may_come_from_the_pdg_id(self, reco, given, answer):
        leptons = given["lepton"]
        bare = leptons[["pt", "eta", "phi", "mass"]]
        with pytest.raises(mh.InputError, match="charge or pdgId"):
            reco(**given | {"lepton": bare})
        numbered = ak.with_field(bare, -11 * leptons.charge, "pdgId")
        assert reco(**given | {"lepton": numbered}, top_mass=173).tolist() == answer.tolist()
