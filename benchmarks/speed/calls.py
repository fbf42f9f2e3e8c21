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
_WITHOUT_SYMPY = "import sys; sys.modules['sympy'] = None"
"""As in an install without torch, which brings sympy. Where vector finds it, it imports it."""


def against_plain(what: str, work: partial[object], events: int) -> Row:
    """Time a call beside the plain network at batch 512, or at batch 1 for one event."""
    batch = 1 if events == 1 else 512
    plain, ours = race(plain_pass(batch), work)
    ratio = (events / ours) / (batch / plain)
    if events == 1:
        return Row(what, 1 / ours, ratio, "x plain at batch 1")
    return Row(what, events / ours, ratio, "x plain", batch / plain)


def counted(count: int) -> str:
    """A number of events, for a row's name."""
    return f"{count:,} event" + "s" * (count > 1)


def point_estimates(source: Path, scale: float, scratch: Path) -> Iterator[Row]:
    """Both models, from one event to a million."""
    for model, sizes in {"default": (1_000_000, 100_000, 1000, 1), "paper": (20_000, 1)}.items():
        for count in (max(1, int(size * scale)) for size in sizes):
            arguments = arguments_of(make_events(source, count))
            work = partial(mh.NeutrinoReconstructor(model), **arguments)
            yield against_plain(f"`reco`, {model}, {counted(count)}", work, count)

    count = int(100_000 * scale)
    arguments = arguments_of(make_events(source, count))
    one, two = (partial(mh.NeutrinoReconstructor(threads=n), **arguments) for n in (1, 2))
    single, double = race(one, two, seconds=3)
    yield Row("`reco`, `threads=2`", count / double, single / double, "x one thread")
    yield _from_nanoevents(write_file(scratch / "untidy.root", source, 2 * count, untidy=True), one)


def _from_nanoevents(path: Path, tidy: partial[object]) -> Row:
    from coffea.nanoevents import NanoEventsFactory

    with warnings.catch_warnings(action="ignore"):
        events = NanoEventsFactory.from_root({str(path): "Events"}).events()
    leptons = ak.concatenate([events.Electron, events.Muon], axis=1)
    lepton = ak.firsts(leptons[(leptons.pt > 0) & (events.event % 2 == 0)])
    untidy = partial(tidy.func, lepton, events.Jet, events.MET, btag=events.Jet.btag)
    clean, messy = race(tidy, untidy, seconds=3)
    what = "`reco`, NanoEvents, half the leptons None, uncleaned jets"
    return Row(what, len(events) / 2 / messy, clean / messy, "x the tidy rate")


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
        yield Row(what, count / ours, textbook / ours, "x the awkward formula")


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
        yield against_plain(f'`estimator="{estimator}"`', work, count)
    reco = mh.NeutrinoReconstructor()
    posterior = reco.posterior(**arguments)
    ours, loop = race(work, partial(_torch_lbfgs, posterior.parameters[:20]), rounds=3)
    ratio = (count / ours) / (20 / loop)
    yield Row('`estimator="lbfgs"`', 0, ratio, "x a `torch.optim.LBFGS` loop")
    for what, work in {
        "`reco.posterior`": partial(reco.posterior, **arguments),
        "`log_prob`": partial(posterior.log_prob, reco(**arguments)),
        "`sample(1)`": partial(posterior.sample, 1),
        "`sample(100)`": partial(posterior.sample, 100),
        "`interval` of the W mass": partial(posterior.interval, "w_mass"),
    }.items():
        yield against_plain(what, work, count)
    few = reco.posterior(**{name: values[: count // 4] for name, values in arguments.items()})
    for name in ("pz", "eta"):
        yield against_plain(f"`interval` of {name}", partial(few.interval, name), len(few))
    yield against_plain("95% `interval` of pz", partial(few.interval, "pz", 0.95), len(few))


def start_up(source: Path, scale: float, scratch: Path) -> Iterator[Row]:
    """A fresh process to its help, and to its first answer, which must not import torch."""
    commands = (
        [Path(sys.executable).with_name("monster-hep"), "--help"],
        [sys.executable, "-c", _WITHOUT_SYMPY + _FIRST_ANSWER],
        [sys.executable, "-c", _FIRST_ANSWER],
        [sys.executable, "-c", "import awkward"],
    )
    runs = (partial(subprocess.run, each, check=True, capture_output=True) for each in commands)
    *ours, awkward = race(*runs, seconds=9 * scale)
    names = ("`monster-hep --help`", "a first answer", "a first answer, with sympy installed")
    for what, taken in zip(names, ours, strict=True):
        yield Row(what, 0, taken / awkward, "x the time of `import awkward`")
