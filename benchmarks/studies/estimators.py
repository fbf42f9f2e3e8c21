"""Point estimators: the L-BFGS iteration limit, the number of draws, and which suits what."""

from functools import partial

import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks.nuflows import NuFlows
from benchmarks.speed.timing import race
from benchmarks.studies import bench as measuring
from benchmarks.studies.bench import Bench, rounded
from benchmarks.studies.trial import from_tensor
from monster_hep.arrays import Array
from monster_hep.evaluation import plots
from monster_hep.evaluation.bootstrap import Estimate
from monster_hep.evaluation.comparison import Comparison
from monster_hep.evaluation.prediction import TRUTH
from monster_hep.evaluation.tables import Table
from monster_hep.inference.baselines import BASELINE
from monster_hep.physics.kinematics import Momentum, mass_of

ITERATION_LIMITS = (1, 2, 5, 10, 20, 100)
DRAW_COUNTS = (1, 4, 16, 64, 256)
DRAW_FIGURES = {
    "Bias of eta": ".3f",
    "Resolution of eta": ".3f",
    "RMSE of eta": ".3f",
    "P68 [GeV]": ".1f",
    "W half width [GeV]": ".1f",
}


def lbfgs(bench: Bench) -> None:
    """The paper's network: most probable component against L-BFGS, by iteration limit."""
    events = bench.events
    recos = {"Component": bench.paper_reco("component")} | {
        f"L-BFGS, limit {limit}": bench.paper_reco("lbfgs", max_iterations=limit)
        for limit in ITERATION_LIMITS
    }
    flow = NuFlows().eval().requires_grad_(False)  # whose speed does not depend on its weights
    flow.standardise(events.sample.map(torch.as_tensor))
    rates = []
    for batch in (events.first(size).told(top_mass=None) for size in (1, 512)):
        works = [partial(reco, **batch.arguments) for reco in recos.values()]
        works.append(partial(flow.point, *batch.tensors()))
        times = race(*works, seconds=20 * measuring.TIMING_SECONDS, rounds=measuring.TIMING_ROUNDS)
        rates.append([rounded(len(batch) / taken) for taken in times])
    comparison = events.compare({n: events.predict(reco) for n, reco in recos.items()})
    errors = [[k, f"{x['p68']:.1f}", f"{x['p95']:.0f}"] for k, x in comparison.accuracy.items()]
    errors.append(["nu-Flows, best of 256", "-", "-"])
    rows = [["", "P68 [GeV]", "P95 [GeV]", "Events/s, batch 1", "Events/s, batch 512"]]
    rows += [[*row, *speeds] for row, *speeds in zip(errors, *rates, strict=True)]
    bench.write("lbfgs", Table("The paper's network by iteration limit", rows))


def draws(bench: Bench) -> None:
    """The empirical mode against the number of draws."""
    events = bench.events
    predictions = {("Paper, component", 0): events.predict(bench.paper_reco())}
    for count in DRAW_COUNTS:
        predictions["Paper", count] = events.predict(bench.paper_reco("empirical", draws=count))
    for count in DRAW_COUNTS:
        predictions["nu-Flows", count] = from_tensor(bench.flow_draws.best_of(count))
    comparison = events.compare({str(key): each for key, each in predictions.items()})
    bootstrap, figures = comparison.bootstrap, {}
    for key in predictions:
        values = comparison.values[str(key)]
        figures[key] = [
            *(each(values["delta_eta"]) for each in (bootstrap.mean, bootstrap.std, bootstrap.rms)),
            bootstrap.quantile(values["delta_p"], 0.68),
            bootstrap.half_width(values["w_mass"]),
        ]
    rows = [["", "Draws", *DRAW_FIGURES]] + [
        [name, str(count or "-"), *map(format, estimates, DRAW_FIGURES.values())]
        for (name, count), estimates in figures.items()
    ]
    bench.write("draws", Table("The best of n draws", rows))
    bench.draw("draws", _plot_draws, figures)


def _plot_draws(figures: dict[tuple[str, int], list[Estimate]]) -> Figure:
    colour = plots.colours(["Paper, component", "Paper", "nu-Flows"])
    figure, grid = plots.panels(1, 3, colour)
    for axes, index in zip(grid, (2, 3, 4), strict=True):
        axes.axhline(figures["Paper, component", 0][index].value, color=colour["Paper, component"])
        for name in ("Paper", "nu-Flows"):
            estimates = [figures[name, count][index] for count in DRAW_COUNTS]
            plots.points(axes, DRAW_COUNTS, estimates, colour[name])
        axes.set(xscale="log", xlabel="Draws", ylabel=list(DRAW_FIGURES)[index])
    return figure


def ttbar_mass(comparison: Comparison, name: str) -> Array:
    """The mass of the lepton, a method's neutrino and up to four leading jets."""
    jets = [comparison.jets.take((slot,)).astype(float) for slot in range(4)]
    return mass_of(comparison.lepton, Momentum.of(comparison.values[name]), *jets)


def choice(bench: Bench) -> None:
    """What each of the default model's estimators does to masses and to the eta spectrum."""
    events, names = bench.events, (*bench.reco().info.estimators, "lbfgs", "empirical", "sample")
    predictions = {name: events.predict(bench.reco(name)) for name in names}
    comparison = events.compare(predictions | {BASELINE: events.baseline()})
    bootstrap, true_ttbar = comparison.bootstrap, ttbar_mass(comparison, TRUTH)
    true_width = bootstrap.std(comparison.truth["eta"])
    header = ["", "P68 [GeV]", "P95 [GeV]", "W median [GeV]", "W half width [GeV]"]
    header += ["Top half width [GeV]", "ttbar mass smearing", "Width of eta / true"]
    rows = [[*header, "cos theta* > 0.8, over true"]]
    forward = {
        name: bootstrap.mean(comparison.with_jet(name, comparison.true_b)["cos_theta_star"] > 0.8)
        for name in comparison.values
    }
    for name in comparison.values:
        values = comparison.with_jet(name, comparison.true_b)
        error = comparison.dp.get(name, np.zeros(len(events)))
        rows.append(
            [
                name,
                f"{bootstrap.quantile(error, 0.68):.1f}",
                f"{bootstrap.quantile(error, 0.95):.0f}",
                f"{bootstrap.quantile(values['w_mass'], 0.5):.1f}",
                f"{bootstrap.half_width(values['w_mass']):.1f}",
                f"{bootstrap.half_width(values['top_mass']):.1f}",
                f"{bootstrap.half_width(ttbar_mass(comparison, name) / true_ttbar):.1%}",
                f"{bootstrap.std(values['eta']).apply(np.divide, true_width):.3f}",
                f"{forward[name].apply(np.divide, forward[TRUTH]):.2f}",
            ]
        )
    bench.write("choice", Table("The default model's estimators", rows))
