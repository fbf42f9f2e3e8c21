"""The calls on a GPU, against the plain network on the same card."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import awkward as ak
import torch

import monster_hep as mh
from benchmarks.speed.inputs import arguments_of, make_events
from benchmarks.speed.plain import plain_pass
from benchmarks.speed.timing import Row, race


def _finished(work: Callable[[], object], repeats: int = 1) -> None:
    for _ in range(repeats):
        work()
    torch.cuda.synchronize()


def gpu_calls(source: Path, scale: float, scratch: Path, device: str) -> Iterator[Row]:
    """From the host and from the device, small and large."""
    (plain,) = race(partial(_finished, plain_pass(512, device), 20), seconds=0.5)
    plain_rate = 20 * 512 / plain
    yield Row("plain, batch 512", plain_rate, 1, "x plain")
    host = arguments_of(make_events(source, int(4_000_000 * scale)))
    places = {"host": host, "GPU": {k: ak.to_backend(v, "cuda") for k, v in host.items()}}
    for model, estimator, count, place in (
        ("default", None, 4_000_000, "GPU"),
        ("default", None, 4_000_000, "host"),
        ("default", None, 100_000, "GPU"),
        ("default", None, 100_000, "host"),
        ("default", None, 512, "host"),
        ("default", "empirical", 100_000, "GPU"),
        ("default", "lbfgs", 100_000, "GPU"),
        ("lepton_jets", None, 1_000_000, "GPU"),
        ("paper", None, 1_000_000, "GPU"),
    ):
        count = max(1, int(count * scale))
        reco = mh.NeutrinoReconstructor(model, estimator=estimator, device=device)
        work = partial(reco, **{name: values[:count] for name, values in places[place].items()})
        (taken,) = race(partial(_finished, work), seconds=0.5)
        what = f"`reco`, {model}, {reco.estimator}, {count:,} events on the {place}"
        yield Row(what, count / taken, count / taken / plain_rate, "x plain")
