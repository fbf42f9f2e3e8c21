"""What the measuring studies share: the events, the methods, and where results go."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import monster_hep as mh
from benchmarks.nuflows import Draws, NuFlows
from benchmarks.studies.results import Results
from benchmarks.studies.trial import SIGNATURE, Trial
from monster_hep.analysis.streaming import iterate_events
from monster_hep.density.seen import is_held_out
from monster_hep.errors import InputError
from monster_hep.evaluation import plots
from monster_hep.evaluation.tables import Table
from monster_hep.model.signature import Signature

TIMING_SECONDS, TIMING_ROUNDS = 0.3, 7


@dataclass
class Bench:
    """The options of ``measure``, and everything that more than one study needs."""

    test: Sequence[str]
    output: Path
    read: mh.ReadOptions
    model: str
    paper: str
    trained: Path | None
    public: Path | None
    samples: Path | None
    max_events: int | None
    slow_events: int
    validation: bool

    def reco(self, estimator: str | None = None, **settings: Any) -> mh.NeutrinoReconstructor:
        """The model under study."""
        return mh.NeutrinoReconstructor(self.model, estimator=estimator, **settings)

    def top_reco(self, name: str, estimator: str | None = None) -> mh.NeutrinoReconstructor:
        """The model under study if it is of the architecture ``name``, and else the shipped one."""
        model = self.model if self.reco().info.architecture == name else name
        return mh.NeutrinoReconstructor(model, estimator=estimator)

    def paper_reco(self, estimator: str | None = None, **settings: Any) -> mh.NeutrinoReconstructor:
        """The paper's network."""
        return mh.NeutrinoReconstructor(self.paper, estimator=estimator, **settings)

    def folder(self, option: str) -> Path:
        """The folder given as ``--trained``, ``--public`` or ``--samples``."""
        if getattr(self, option) is None:
            raise InputError(f"this study needs --{option}")
        return getattr(self, option)

    def load(self, inputs: Any, read: mh.ReadOptions, signature: Signature = SIGNATURE) -> Trial:
        """The selected events of some files that have a true neutrino."""
        events = Trial.of(iterate_events(inputs, read, signature), self.max_events, signature)
        if not self.validation:
            return events
        share = self.reco().info.provenance["recipe"]["validation_fraction"]
        return events.take(np.flatnonzero(is_held_out(events.sample, share)))

    def process(self, name: str, signature: Signature = SIGNATURE, **selection: int) -> Trial:
        """The events of one of ``--samples``, of which a model is told nothing."""
        files = self.folder("samples") / f"{name}_{'train' if self.validation else 'test'}"
        read = mh.ReadOptions(truth="auto", extras=("GenScale",), **selection)
        return self.load(files / "*.root" if files.is_dir() else f"{files}.root", read, signature)

    def simulated(self, inputs: Any, **settings: Any) -> Trial:
        """Events from the simulated detector, whose MET resolution and top mass it is told."""
        return self.load(inputs, replace(self.read, **settings))

    @cached_property
    def events(self) -> Trial:
        """The test events with the paper's selection."""
        return self.simulated(self.test, min_jets=4, min_btags=2)

    @cached_property
    def few_events(self) -> Trial:
        """The first of them, for studies that repeat a slow method."""
        return self.events.first(self.slow_events)

    @cached_property
    def results(self) -> Results:
        """What the training stage left."""
        return Results(self.folder("trained"))

    @cached_property
    def flow(self) -> NuFlows:
        """The nu-Flows checkpoint with the lowest validation P68."""
        return self._best_flow(lambda figures: figures["p68"])

    @cached_property
    def sharpest_flow(self) -> NuFlows:
        """The one with the highest validation log density."""
        return self._best_flow(lambda figures: -figures["log_density"])

    def _best_flow(self, cost: Callable[[dict[str, float]], float]) -> NuFlows:
        saved = [(run, name) for run in self.results.group("nuflows") for name in run["figures"]]
        run, checkpoint = min(saved, key=lambda pair: cost(pair[0]["figures"][pair[1]]))
        return self.results.restore(NuFlows(), run, checkpoint)

    @cached_property
    def flow_draws(self) -> Draws:
        """The draws of ``flow`` for every test event."""
        return self.flow.draw(*self.events.tensors())

    def write(self, name: str, *tables: Table) -> None:
        """Print tables, and save them as Markdown."""
        print(*tables, sep="\n\n", end="\n\n")
        self._path(f"{name}.md").write_text("\n".join(map(_markdown, tables)), encoding="utf-8")

    def draw(self, name: str, plot: Callable[..., Figure], *arguments: Any) -> None:
        """Save a plot."""
        self._path(f"{name}.png").write_bytes(plots.render(plot, *arguments, dpi=80))

    def _path(self, name: str) -> Path:
        self.output.mkdir(parents=True, exist_ok=True)
        return self.output / name


def events_per_second(call: Callable[[Trial], Any], trial: Trial) -> float:
    """The rate of repeated calls in CPU time, after one call to warm up."""
    call(trial.first(1))
    trial.arguments  # noqa: B018  (made once, before the clock starts)
    calls, start = 0, time.process_time()
    while (elapsed := time.process_time() - start) < TIMING_SECONDS or not calls:
        call(trial)
        calls += 1
    return calls * len(trial) / elapsed


def reco_rate(reco: mh.NeutrinoReconstructor, trial: Trial) -> float:
    """Events per second, awkward in to awkward out."""
    if "top_mass" not in reco.signature.conditions:
        trial = trial.told(top_mass=None)
    return events_per_second(lambda some: reco(**some.arguments), trial)


def rounded(rate: float) -> str:
    """A rate to two significant digits."""
    return f"{float(f'{rate:.2g}'):,.0f}"


def _markdown(table: Table) -> str:
    header, *body = table.rows
    rule = ["---", *["---:"] * (len(header) - 1)]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *body)]
    return "\n".join([f"**{table.title}**", "", *lines, ""])
