"""The Python calls, awkward in to awkward out, on the CPU."""

import subprocess
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import awkward as ak
import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import monster_hep as mh
from benchmarks.speed.inputs import arguments_of, make_events, write_file
from benchmarks.speed.plain import plain_pass
from benchmarks.speed.timing import Row, race
from monster_hep.physics.kinematics import W_MASS

_FIRST_ANSWER = """
import sys, awkward as ak, monster_hep as mh
one = {"pt": 40.0, "eta": 0.5, "phi": 1.0, "mass": 0.0}
jets = ak.Array([[{**one, "phi": -1.0}]])
mh.NeutrinoReconstructor()(ak.Array([one]), jets, ak.Array([one]), btag=jets.pt > 0)
assert "torch" not in sys.modules
"""


def against_plain(what: str, work: partial[object], events: int, target: str = "") -> Row:
    """Time a call beside the plain network at batch 512, or at batch 1 for one event."""
    batch = 1 if events == 1 else 512
    plain, ours = race(plain_pass(batch), work)
    meaning = "x plain at batch 1" if events == 1 else "x plain"
    return Row(what, events / ours, (events / ours) / (batch / plain), meaning, target)


def point_estimates(source: Path, scale: float, scratch: Path) -> Iterator[Row]:
    """Both models, from one event to a million."""
    (plain,) = race(plain_pass(512))
    yield Row("plain, batch 512", 512 / plain, 1, "x plain")
    for model, count, target in (
        ("default", 1_000_000, ""),
        ("default", 100_000, ">= 25"),
        ("default", 1000, ">= 12"),
        ("default", 1, ">= 1"),
        ("paper", 20_000, ">= 1.5"),
        ("paper", 1, ""),
    ):
        count = max(1, int(count * scale))
        work = partial(mh.NeutrinoReconstructor(model), **arguments_of(make_events(source, count)))
        yield against_plain(f"`reco`, {model}, {count:,} events", work, count, target)

    count = int(100_000 * scale)
    arguments = arguments_of(make_events(source, count))
    one, two = (partial(mh.NeutrinoReconstructor(threads=n), **arguments) for n in (1, 2))
    square = torch.randn(1024, 1024)
    single, double, product = race(one, two, lambda: square @ square, seconds=4)
    yield Row("`reco`, `threads=2`", count / double, single / double, "x one thread", ">= 1.7")
    share = _flops_per_event(arguments) * count / single / (2 * 1024**3 / product)
    yield Row("`reco`'s matrix products", count / single, share, "of the core's peak")
    yield _from_nanoevents(write_file(scratch / "untidy.root", source, 2 * count, untidy=True), one)


def _flops_per_event(arguments: dict[str, ak.Array]) -> float:
    module = mh.NeutrinoReconstructor().module()
    flops = []
    for jets in (1, 2):
        with FlopCounterMode(display=False) as counter:
            module.point(
                torch.ones(len(module.signature.event_rows), 1000), torch.ones(5, jets, 1000)
            )
        flops.append(counter.get_total_flops() / 1000)
    return flops[0] + (flops[1] - flops[0]) * (ak.mean(ak.num(arguments["jets"])) - 1)


def _from_nanoevents(path: Path, tidy: partial[object]) -> Row:
    from coffea.nanoevents import NanoEventsFactory

    with warnings.catch_warnings(action="ignore"):
        events = NanoEventsFactory.from_root({str(path): "Events"}).events()
    leptons = ak.concatenate([events.Electron, events.Muon], axis=1)
    lepton = ak.firsts(leptons[(leptons.pt > 0) & (events.event % 2 == 0)])
    untidy = partial(tidy.func, lepton, events.Jet, events.MET, btag=events.Jet.btag)
    clean, messy = race(tidy, untidy, seconds=3)
    what = "`reco`, NanoEvents, half the leptons None, uncleaned jets"
    return Row(what, len(events) / 2 / messy, clean / messy, "x the tidy rate", ">= 0.8")


def _textbook_w_mass(lepton: ak.Array, met: ak.Array) -> ak.Array:
    lepton_pz, energy = lepton.pt * np.sinh(lepton.eta), lepton.pt * np.cosh(lepton.eta)
    mu = W_MASS**2 / 2 + lepton.pt * met.pt * np.cos(lepton.phi - met.phi)
    centre = mu * lepton_pz / lepton.pt**2
    discriminant = centre**2 - (energy**2 * met.pt**2 - mu**2) / lepton.pt**2
    spread = np.sqrt(ak.where(discriminant > 0, discriminant, 0))
    low, high = centre - spread, centre + spread
    pz = ak.where(abs(low) < abs(high), low, high)
    eta = np.arcsinh(pz / met.pt)
    return ak.zip({"pt": met.pt, "eta": eta, "phi": met.phi, "mass": ak.zeros_like(pz)})


def baseline(source: Path, scale: float, scratch: Path) -> Iterator[Row]:
    """The W-mass solution against its textbook form."""
    for count in (int(100_000 * scale), 1000):
        arguments = arguments_of(make_events(source, count))
        pair = arguments["lepton"], arguments["met"]
        ours, textbook = race(partial(mh.solve_w_mass, *pair), partial(_textbook_w_mass, *pair))
        what = f"`solve_w_mass`, {count:,} events"
        yield Row(what, count / ours, textbook / ours, "x the awkward formula", ">= 2")


def _torch_lbfgs(parameters: ak.Array) -> None:
    for event in parameters.tolist():
        weight, mean, cholesky = (
            torch.tensor([part[name] for part in event], dtype=torch.float64)
            for name in ("weight", "mean", "cholesky")
        )
        mixture = torch.distributions.MixtureSameFamily(
            torch.distributions.Categorical(weight),
            torch.distributions.MultivariateNormal(mean, scale_tril=cholesky, validate_args=False),
            validate_args=False,
        )
        for start in mean:
            _climb(mixture, start.clone().requires_grad_())


def _climb(mixture: torch.distributions.Distribution, y: torch.Tensor) -> None:
    optimiser = torch.optim.LBFGS([y], max_iter=100, line_search_fn="strong_wolfe")

    def closure() -> torch.Tensor:
        optimiser.zero_grad()
        loss = -mixture.log_prob(y)
        loss.backward()
        return loss

    optimiser.step(closure)


def posteriors(source: Path, scale: float, scratch: Path) -> Iterator[Row]:
    """The other estimators and the posterior's methods, for the default model."""
    count = max(20, int(16_000 * scale))
    arguments = arguments_of(make_events(source, count))
    for estimator in ("unconstrained", "median", "component", "sample", "empirical", "lbfgs"):
        work = partial(mh.NeutrinoReconstructor(estimator=estimator), **arguments)
        target = ">= 1" if estimator == "empirical" else ""
        yield against_plain(f'`estimator="{estimator}"`', work, count, target)
    reco = mh.NeutrinoReconstructor()
    posterior = reco.posterior(**arguments)
    ours, loop = race(work, partial(_torch_lbfgs, posterior.parameters[:20]))
    ratio = (count / ours) / (20 / loop)
    yield Row('`estimator="lbfgs"`', count / ours, ratio, "x a `torch.optim.LBFGS` loop", ">= 100")
    for what, work in {
        "`reco.posterior`": partial(reco.posterior, **arguments),
        "`log_prob`": partial(posterior.log_prob, reco(**arguments)),
        "`sample(1)`": partial(posterior.sample, 1),
        "`sample(100)`": partial(posterior.sample, 100),
        "`interval`, closed form": partial(posterior.interval, "w_mass"),
    }.items():
        yield against_plain(what, work, count)
    few = reco.posterior(**{name: values[: count // 20] for name, values in arguments.items()})
    yield against_plain("`interval`, from draws", partial(few.interval, "pz"), len(few))


def start_up(source: Path, scale: float, scratch: Path) -> Iterator[Row]:
    """A fresh process to its first answer, which must not import torch."""
    programs = (_FIRST_ANSWER, "import awkward")
    runs = (partial(subprocess.run, [sys.executable, "-c", code], check=True) for code in programs)
    ours, awkward = race(*runs, seconds=5 * scale)
    yield Row("first answer", 1 / ours, ours / awkward, "x the time of `import awkward`", "<= 4")
