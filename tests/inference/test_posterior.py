import awkward as ak
import numpy as np
import pytest
import torch
import vector
from plain_events import VECTOR, assert_same, column, distance, momenta, plain, rows, truth
from scipy import stats

import monster_hep as mh

MODELS = ("default", "paper")


@pytest.fixture(params=MODELS)
def model(request):
    return request.param


def as_distribution(components):
    weight, mean, cholesky = (
        torch.tensor(components[name].tolist(), dtype=torch.float64)
        for name in ("weight", "mean", "cholesky")
    )
    gaussians = torch.distributions.MultivariateNormal(mean, scale_tril=cholesky)
    return torch.distributions.MixtureSameFamily(torch.distributions.Categorical(weight), gaussians)


def coordinates_of(model, arguments):
    module, padded = mh.NeutrinoReconstructor(model).module(), mh.pad_events(**arguments)
    event, jets = torch.cat((padded.lepton, padded.met), 1).T, padded.jets.permute(2, 1, 0)
    (answer,) = module.answers(event, jets, ("posterior",))
    return module.COORDINATES(*answer[: module.COORDINATES.ROWS].double())


def test_the_density_is_torchs_mixture_times_the_autograd_jacobian(model):
    posterior = mh.NeutrinoReconstructor(model).posterior(**plain(100))
    px, py, _ = momenta(truth(100))
    point = torch.tensor(np.stack((px, py, column(truth(100).eta))), requires_grad=True)
    polar = torch.stack((point[0].hypot(point[1]), point[2], point[1].atan2(point[0])))
    y, _ = coordinates_of(model, plain(100)).encode(polar)
    jacobian = torch.stack(
        [torch.autograd.grad(row.sum(), point, retain_graph=True)[0] for row in y]
    )
    expected = as_distribution(posterior.parameters).log_prob(y.T)
    expected = expected + jacobian.permute(2, 0, 1).det().abs().log()
    np.testing.assert_allclose(column(posterior.log_prob(truth(100))), expected.detach(), atol=2e-3)


@pytest.mark.parametrize("event", [0, 3])
def test_the_density_integrates_to_one(model, event):
    # Quasi-random points from a wide distribution that knows nothing of the model.
    count, arguments = 2**17 if model == "default" else 2**14, plain(event + 1)
    met = arguments["met"][event]
    wide = stats.t(5, [met.pt * np.cos(met.phi), met.pt * np.sin(met.phi), 0], [35, 35, 1.5])
    points = wide.ppf(stats.qmc.Sobol(3, seed=0).random(count))
    px, py, eta = points.T
    posterior = mh.NeutrinoReconstructor(model).posterior(**rows(arguments, np.full(count, event)))
    log_density = column(posterior.log_prob(ak.zip({"px": px, "py": py, "eta": eta})))
    assert np.exp(log_density - wide.logpdf(points).sum(1)).mean() == pytest.approx(1, abs=0.03)


def quantity_of(name, draws, lepton):
    p4 = vector.zip({field: ak.values_astype(draws[field], float) for field in VECTOR})
    lepton = vector.zip({field: ak.values_astype(lepton[field], float) for field in VECTOR})
    return ak.to_numpy((p4 + lepton).mass if name == "w_mass" else getattr(p4, name))


@pytest.mark.parametrize(("level", "error"), [(0.68, 0.009), (0.95, 0.004)])
def test_intervals_are_as_sharp_as_2048_draws(model, level, error):
    arguments, tail, misses = plain(40), (1 - level) / 2, []
    posterior = mh.NeutrinoReconstructor(model).posterior(**arguments)
    draws = posterior.sample(20_000, seed=5)
    for name in ("px", "py", "pz", "pt", "eta", "w_mass"):
        values, ends = (
            quantity_of(name, draws, arguments["lepton"]),
            posterior.interval(name, level),
        )
        outside = values < column(ends.low)[:, None], values > column(ends.high)[:, None]
        misses.append(np.sqrt(np.mean((np.mean(outside, axis=2) - tail) ** 2)))
    assert np.mean(misses) < error
    assert max(misses) < 1.5 * error


@pytest.mark.parametrize("name", ["px", "py", "pz", "pt", "eta", "w_mass"])
def test_intervals_and_marginals_agree_with_draws(model, name):
    arguments = plain(4)
    posterior = mh.NeutrinoReconstructor(model).posterior(**arguments)
    draws = quantity_of(name, posterior.sample(20_000, seed=5), arguments["lepton"])
    interval = posterior.interval(name, 0.8)
    low, high = column(interval.low), column(interval.high)
    np.testing.assert_allclose((draws < low[:, None]).mean(1), 0.1, atol=0.025)
    np.testing.assert_allclose((draws > high[:, None]).mean(1), 0.1, atol=0.025)
    grid = np.linspace(low[0], high[0], 300)
    area = np.trapezoid(ak.to_numpy(posterior.marginal(name, grid))[0], grid)
    assert area == pytest.approx(0.8, abs=0.03)


def test_draws_follow_the_mixture_and_its_correlations(model):
    posterior = mh.NeutrinoReconstructor(model).posterior(**plain(3))
    draws = posterior.sample(20_000)
    polar = torch.tensor(np.stack([ak.to_numpy(draws[f]).T for f in VECTOR[:3]])).double()
    ours = coordinates_of(model, plain(3)).encode(polar)[0].permute(1, 2, 0)
    torch.manual_seed(0)
    theirs = as_distribution(posterior.parameters).sample((20_000,))
    for direction in torch.randn(4, 3, dtype=torch.float64):
        assert stats.ks_2samp(ours @ direction, theirs @ direction).statistic.max() < 0.025


def test_the_component_estimator_is_the_heaviest_mean(model):
    reco = mh.NeutrinoReconstructor(model, estimator="component")
    components = reco.posterior(**plain(200)).components
    np.testing.assert_allclose(column(ak.sum(components.weight, axis=1)), 1, rtol=1e-5)
    heaviest = ak.firsts(components[ak.argmax(components.weight, axis=1, keepdims=True)])
    assert_same(reco(**plain(200)), heaviest)


def torch_mode(distribution, starts):
    peaks = []
    for start in starts:
        y = start.clone().requires_grad_()
        optimiser = torch.optim.LBFGS([y], max_iter=100, line_search_fn="strong_wolfe")

        def closure(y=y, optimiser=optimiser):
            optimiser.zero_grad()
            loss = -distribution.log_prob(y)
            loss.backward()
            return loss

        optimiser.step(closure)
        peaks.append(y.detach())
    return max(peaks, key=distribution.log_prob)


def test_lbfgs_agrees_with_torchs_on_single_events(model):
    arguments, reco = plain(40), mh.NeutrinoReconstructor(model, estimator="lbfgs")
    mixtures = [as_distribution(event) for event in reco.posterior(**arguments).parameters]
    modes = torch.stack([torch_mode(m, m.component_distribution.mean) for m in mixtures], 1)
    expected = coordinates_of(model, arguments).decode(modes).numpy()
    assert_same(reco(**arguments), ak.zip(dict(zip(VECTOR, expected, strict=False))))
    one_step = mh.NeutrinoReconstructor(model, estimator="lbfgs", max_iterations=1)
    assert distance(one_step(**arguments), reco(**arguments)).max() > 0.1


def test_empirical_is_the_best_of_the_posteriors_draws():
    reco = mh.NeutrinoReconstructor("paper", estimator="empirical", draws=8, seed=3)
    posterior = reco.posterior(**plain(100))
    draws = posterior.sample(8, seed=3)
    best = np.argmax([column(posterior.log_prob(draws[:, i])) for i in range(8)], axis=0)
    assert_same(reco(**plain(100)), draws[np.arange(100), best])
    one = mh.NeutrinoReconstructor("paper", estimator="sample", seed=3)
    assert_same(one(**plain(100)), draws[:, 0])


@pytest.mark.parametrize("numbered", [True, False])
def test_a_variation_does_not_redraw(numbered):
    nominal = {name: x for name, x in plain(500).items() if numbered or name != "event"}
    varied = nominal | {"jets": ak.with_field(nominal["jets"], nominal["jets"].pt * 1.001, "pt")}
    reco, other = (mh.NeutrinoReconstructor(estimator="sample", seed=seed) for seed in (0, 1))
    assert np.median(distance(reco(**nominal), reco(**varied))) < 0.5
    assert np.median(distance(reco(**nominal), other(**nominal))) > 20
    assert_same(reco(**rows(nominal, slice(7, 50))), reco(**nominal)[7:50])


@pytest.mark.parametrize(
    "estimator", ["adaptive", "on_shell", "unconstrained", "median", "component", "lbfgs", "sample"]
)
def test_dp68_belongs_to_the_estimator(estimator):
    result = mh.NeutrinoReconstructor(estimator=estimator)(
        **plain(), met_resolution=22, top_mass=173
    )
    # The sample has no taus and no lost leptons, for which the radius allows.
    assert 0.66 < (distance(result, truth()) < column(result.dp68)).mean() < 0.74


def test_missing_rows_and_bad_arguments(reco):
    arguments = plain(3)
    posterior = reco.posterior(**arguments | {"met": arguments["met"].mask[[True, False, True]]})
    assert ak.is_none(posterior.sample(2)).tolist() == [False, True, False]
    given = ak.mask(truth(3), [True, True, False])
    assert ak.is_none(posterior.log_prob(given)).tolist() == [False, True, True]
    for call, message in (
        (lambda: posterior.log_prob(truth(1)), "neutrino has 1 events"),
        (lambda: posterior.interval("energy"), "quantity"),
        (lambda: posterior.interval("pz", 68), "level"),
        (lambda: posterior.sample(0), "n must"),
    ):
        with pytest.raises(mh.InputError, match=message):
            call()
