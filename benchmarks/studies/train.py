"""The training stage. It reads only the training files, and saves each run as it ends."""

import copy
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor

from benchmarks.nuflows import NuFlows
from benchmarks.studies.ablations import in_lepton_frame
from benchmarks.studies.plan import PAPER, Run
from benchmarks.studies.results import Record, Results
from monster_hep.model.signature import DIRECTION
from monster_hep.nn.base import Examples, Network, Trainable
from monster_hep.physics.kinematics import Momentum, momentum_error
from monster_hep.training.data import split
from monster_hep.training.trainer import Trainer

FLOW_VALIDATION_EVENTS = 4096
"""After each epoch nu-Flows sees only so many, since each costs 256 draws."""
EXTRA_SMEARING = 30.0
KEPT_GROUPS = ("nuflows", "paper")


def train(
    runs: Sequence[Run], examples: Examples, results: Results, *, device: str, parallel: int
) -> list[str]:
    """Fit the runs that ``results`` lacks, ``parallel`` at a time. Return those that failed."""
    training, validation = split(examples.map(lambda x: x.to(device)), PAPER.validation_fraction)
    jets, tags = validation.slots[0].sign().sum(0), validation.slots[4].sum(0)
    validation = validation.take(((jets >= 4) & (tags >= 2)).nonzero()[:, 0])

    def is_done(run: Run) -> bool:
        return results.runs.get(run.name, {}).get("settings") == _settings(run, training)

    def finish(run: Run, trainer: Trainer) -> None:
        _fit(run, trainer, _framed(run, validation), results, _settings(run, training))

    waiting = [run for run in runs if not is_done(run)]
    for first in range(0, len(waiting), parallel):
        trainers = []
        for run in waiting[first : first + parallel]:
            try:
                trainers.append((run, _trainer(run, training, validation, device)))
            except Exception as error:
                _report_failure(run, error)
        with ThreadPoolExecutor(parallel) as pool:
            futures = [(run, pool.submit(finish, run, trainer)) for run, trainer in trainers]
            for run, future in futures:
                if error := future.exception():
                    _report_failure(run, error)
    return [run.name for run in waiting if not is_done(run)]


def _report_failure(run: Run, error: BaseException) -> None:
    print(f"FAILED {run.name}:", *traceback.format_exception(error, limit=-3), flush=True)


def _settings(run: Run, training: Examples) -> Record:
    return asdict(run.recipe) | {"events": len(training.weight) // run.divisor}


def _framed(run: Run, examples: Examples) -> Examples:
    return in_lepton_frame(examples) if run.lepton_frame else examples


def _trainer(run: Run, training: Examples, validation: Examples, device: str) -> Trainer:
    torch.manual_seed(run.recipe.seed)
    network = run.network()
    if run.divisor > 1:
        rows = torch.arange(len(training.weight) // run.divisor, device=device) * run.divisor
        training = training.take(rows)
    if isinstance(network, NuFlows):
        validation = validation.take(slice(FLOW_VALIDATION_EVENTS))
        # Torch loads its CUDA linear algebra on first use, which two threads must not do at once.
        network.to(device).draw(validation.event, validation.slots, 1)
    return Trainer(
        network, _framed(run, training), _framed(run, validation), run.recipe, device=device
    )


def _fit(
    run: Run, trainer: Trainer, validation: Examples, results: Results, settings: Record
) -> None:
    start, network = time.monotonic(), trainer.network
    candidates = {"kept": network}
    for _ in trainer.epochs():
        # The flow's noisy P68 can prefer an epoch whose density is still poor.
        if isinstance(network, NuFlows) and len(trainer.history) == run.recipe.epochs:
            candidates["last"] = copy.deepcopy(network).eval()
    figures = {name: _figures(each, validation) for name, each in candidates.items()}
    record = {
        "name": run.name,
        "group": run.group,
        "label": run.label,
        "settings": settings,
        "validation_events": len(validation.weight),
        "figures": figures,
        "history": {key: [round(h[key], 3) for h in trainer.history] for key in trainer.best},
    }
    results.add(record, candidates if run.group in KEPT_GROUPS else {})
    summary = ", ".join(f"{key} {figures['kept'][key]:.2f}" for key in ("p68", "log_density"))
    print(f"{run.name}: {summary} ({time.monotonic() - start:.0f} s)", flush=True)


@torch.no_grad()
def _figures(network: Trainable, examples: Examples) -> dict[str, float]:
    event, jets, truth = examples.event, examples.slots, examples.truth
    p68, p95 = np.quantile(_errors(network.point(event, jets), truth), (0.68, 0.95))
    figures = {"p68": p68, "p95": p95}
    if isinstance(network, NuFlows):
        figures["log_density"] = network.log_density(event, jets, truth).mean()
    if isinstance(network, Network):
        figures |= _mixture_figures(network, examples)
    return {key: float(value) for key, value in figures.items()}


def _mixture_figures(network: Network, examples: Examples) -> dict[str, float]:
    event, jets, truth = examples.event, examples.slots, examples.truth
    points = network.answers(event, jets, network.ESTIMATORS)
    figures = {
        f"p68_{name}": np.quantile(_errors(point, truth), 0.68)
        for name, point in zip(network.ESTIMATORS, points, strict=True)
    }
    prediction = network.predict(event, jets)
    y, log_jacobian = prediction.coordinates.encode(truth)
    figures["log_density"] = (prediction.mixture.log_prob(y) + log_jacobian).mean()

    (point,) = network.answers(_smeared(event), jets, network.ESTIMATORS[:1])
    errors = _errors(point, truth)
    figures["p68_smeared"] = np.quantile(errors, 0.68)
    if network.signature.named("radius"):
        figures["coverage_smeared"] = np.mean(errors <= point[3].cpu().numpy())
    return figures


def _smeared(event: Tensor) -> Tensor:
    noise = torch.randn(2, event.shape[1], generator=torch.Generator().manual_seed(0))
    x, y = event[5] * torch.stack((event[6].cos(), event[6].sin())) + EXTRA_SMEARING * noise.to(
        event
    )
    resolution = (event[7].square() + EXTRA_SMEARING**2).sqrt()
    return torch.cat((event[:5], torch.stack((x.hypot(y), y.atan2(x), resolution)), event[8:]))


def _errors(point: Tensor, truth: Tensor) -> np.ndarray:
    sides = (dict(zip(DIRECTION, x.double().cpu().numpy(), strict=False)) for x in (point, truth))
    return momentum_error(*map(Momentum.of, sides))
