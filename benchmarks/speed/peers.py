"""Each model against its learnt peer, whose speed does not depend on its weights."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch

import monster_hep as mh
from benchmarks.nu2flows import Nu2Flows
from benchmarks.nuflows import DRAWS, Flow, NuFlows
from benchmarks.speed.inputs import arguments_of, make_events
from benchmarks.speed.timing import Row, race
from monster_hep.analysis.streaming import iterate_events
from monster_hep.nn.base import Examples
from monster_hep.training.data import collect


def _ours(
    model: str, jets: int, source: Path, scale: float
) -> tuple[partial[object], int, Examples]:
    """Our call, its number of events, and such events as the peer takes them."""
    reco, count = mh.NeutrinoReconstructor(model), max(int(20_000 * scale), 2)
    chunks = iterate_events(source, mh.ReadOptions(truth="auto", min_jets=jets), reco.signature)
    examples, *_ = collect(chunks, reco.signature, reco.info.cuts)
    return partial(reco, **arguments_of(make_events(source, count, jets=jets))), count, examples


def _against_flow(
    model: str, jets: int, name: str, cls: type[Flow], source: Path, scale: float, scratch: Path
) -> Iterator[Row]:
    ours, count, examples = _ours(model, jets, source, scale)
    flow = cls().eval().requires_grad_(False)
    flow.standardise(examples)
    for what, draws, events in (("a draw", 1, 1024), (f"best of {DRAWS}", DRAWS, 32)):
        some = examples.take(slice(max(int(events * scale), 1)))
        fast, slow = race(ours, partial(flow.draw, some.event, some.slots, draws))
        rate = len(some.weight) / slow
        yield Row(f"{name}, {what}", rate, count / fast / rate, f"x as long as {model}")


nu_flows = partial(_against_flow, "default", 4, "nu-Flows", NuFlows)
nu2_flows = partial(_against_flow, "dilepton", 2, "nu2-Flows", Nu2Flows)


def spanet(source: Path, scale: float, scratch: Path) -> Iterator[Row]:
    """SPANet at its fastest, if the ``spanet`` extra is installed."""
    if find_spec("spanet"):
        from benchmarks.spanet_peer import Spanet

        ours, count, examples = _ours("lepton_jets", 4, source, scale)
        sample = examples.map(torch.Tensor.numpy)
        sizes, passes = zip(*Spanet(scratch, sample).bare_passes(sample), strict=True)
        fast, *slow = race(ours, *passes, seconds=5)
        rate = max(size / taken for size, taken in zip(sizes, slow, strict=True))
        yield Row("SPANet's bare network", rate, count / fast / rate, "x as long as lepton_jets")
