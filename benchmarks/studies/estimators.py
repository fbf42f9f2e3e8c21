"""Point estimators: the L-BFGS iteration limit, the number of draws, and which suits what."""

import numpy as np
from matplotlib.figure import Figure

from benchmarks.studies.bench import (
    Bench,
    events_per_second,
    from_tensor,
    reco_rate,
    rounded,
    tensors,
)
from monster_hep.evaluation import plots
from monster_hep.evaluation.bootstrap import Array, Estimate
from monster_hep.evaluation.collect import take
from monster_hep.evaluation.comparison import Comparison
from monster_hep.evaluation.sample import BASELINE, TRUTH, Sample, mass_of, momentum_error
from monster_hep.evaluation.tables import Table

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
    batches = [take(events.objects, slice(size)) for size in (1, 512)]
    comparison = Comparison(events.sample, {n: events.predict(reco) for n, reco in recos.items()})
    rows = [["", "P68 [GeV]", "P95 [GeV]", "Events/s, batch 1", "Events/s, batch 512"]]
    for name, figures in comparison.accuracy.items():
        rates = [rounded(reco_rate(recos[name], batch)) for batch in batches]
        rows.append([name, f"{figures['p68']:.1f}", f"{figures['p95']:.0f}", *rates])
    rates = [events_per_second(lambda o: bench.flow.point(*tensors(o)), b) for b in batches]
    rows.append(["nu-Flows, best of 256", "-", "-", *map(rounded, rates)])
    bench.write("lbfgs", Table("The paper's network by iteration limit", rows))


def draws(bench: Bench) -> None:
    """The empirical mode against the number of draws."""
    events = bench.events
    predictions = {("Paper, component", 0): events.predict(bench.paper_reco())}
    for count in DRAW_COUNTS:
        predictions["Paper", count] = events.predict(bench.paper_reco("empirical", draws=count))
    for count in DRAW_COUNTS:
        predictions["nu-Flows", count] = from_tensor(bench.flow_draws.best_of(count))
    bootstrap = Comparison(events.sample, {}).bootstrap
    figures = {}
    for key, prediction in predictions.items():
        miss = prediction.neutrino[:, 1] - events.sample.truth[:, 1]
        figures[key] = [
            bootstrap.mean(miss),
            bootstrap.std(miss),
            bootstrap.rms(miss),
            bootstrap.quantile(momentum_error(events.sample, prediction.neutrino), 0.68),
            bootstrap.half_width(mass_of(events.sample.lepton, prediction.neutrino)),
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


def ttbar_mass(sample: Sample, neutrino: Array) -> Array:
    """The mass of the lepton, the neutrino and up to four leading jets."""
    return mass_of(sample.lepton, neutrino, *sample.jets[:, :4].swapaxes(0, 1).astype(np.float64))


def choice(bench: Bench) -> None:
    """What each of the default model's estimators does to masses and to the eta spectrum."""
    events, sample = bench.events, bench.events.sample
    names = ("on_shell", "unconstrained", "component", "lbfgs", "empirical", "sample")
    neutrinos = {name: events.predict(bench.reco(name)).neutrino for name in names}
    neutrinos |= {BASELINE: events.baseline().neutrino, TRUTH: sample.truth}
    bootstrap = Comparison(sample, {}).bootstrap
    true_b, true_ttbar = sample.jet(sample.leptonic_b), ttbar_mass(sample, sample.truth)
    true_width = bootstrap.std(sample.truth[:, 1])
    header = ["", "P68 [GeV]", "P95 [GeV]", "W median [GeV]", "W half width [GeV]"]
    rows = [[*header, "Top half width [GeV]", "ttbar mass smearing", "Width of eta / true"]]
    for name, neutrino in neutrinos.items():
        error, w = momentum_error(sample, neutrino), mass_of(sample.lepton, neutrino)
        rows.append(
            [
                name,
                f"{bootstrap.quantile(error, 0.68):.1f}",
                f"{bootstrap.quantile(error, 0.95):.0f}",
                f"{bootstrap.quantile(w, 0.5):.1f}",
                f"{bootstrap.half_width(w):.1f}",
                f"{bootstrap.half_width(mass_of(sample.lepton, neutrino, true_b)):.1f}",
                f"{bootstrap.half_width(ttbar_mass(sample, neutrino) / true_ttbar):.1%}",
                f"{bootstrap.std(neutrino[:, 1]).apply(np.divide, true_width):.3f}",
            ]
        )
    bench.write("choice", Table("The default model's estimators", rows))
