"""Does the network pull events toward a top mass?"""

from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure

from benchmarks.studies.bench import Bench
from benchmarks.studies.trial import Trial
from monster_hep.arrays import Array
from monster_hep.evaluation import plots
from monster_hep.evaluation.comparison import Comparison
from monster_hep.evaluation.tables import Table
from monster_hep.inference.baselines import BASELINE
from monster_hep.physics.kinematics import TOP_MASS

TRUE_MASS_EDGES = np.linspace(148, 198, 6)
WINDOW_EDGES = (135, 160, 185, 210)


def sculpting(bench: Bench) -> None:
    """How the reconstructed top mass follows the true one, and whether W+jets grows a peak."""
    tops = bench.process("masses", min_jets=4, min_btags=1)
    signal, background = (_compare(bench, x) for x in (tops, bench.process("wjets", min_jets=2)))
    rows = [["", "Slope, true b", "Slope, own b", "W+jets peak, own b"]]
    for name in signal.values:
        slots = (signal.true_b, signal.leptonic_b[name])
        slopes = [slope_of(signal, signal.with_jet(name, b)["top_mass"], tops.scale) for b in slots]
        mass = background.with_jet(name, background.leptonic_b[name])["top_mass"]
        rows.append([name, *slopes, peak_of(background, mass)])
    bench.write("sculpting", Table("The pull toward a top mass", rows))
    bench.draw("sculpting", _plot, _compare(bench, bench.events), background)


def _compare(bench: Bench, events: Trial) -> Comparison:
    predictions = {
        "Default": events.told(top_mass=None).predict(bench.reco()),
        f"Default, told {TOP_MASS:g} GeV": events.told(top_mass=TOP_MASS).predict(bench.reco()),
        "Paper": events.predict(bench.paper_reco()),
        BASELINE: events.baseline(),
    }
    return events.compare(predictions)


def slope_of(comparison: Comparison, found: Array, true: Array) -> str:
    """Of the median of a reconstructed mass on the true one."""
    bins = [(true >= low) & (true < high) for low, high in pairwise(TRUE_MASS_EDGES)]
    centres = [true[where].mean() for where in bins]
    first, *others = (comparison.bootstrap.quantile(found, 0.5, where) for where in bins)
    return f"{first.apply(lambda *medians: np.polyfit(centres, medians, 1)[0], *others):.2f}"


def peak_of(background: Comparison, mass: Array) -> str:
    """The events in the middle window, over the mean of those on either side."""
    below, inside, above = (
        background.bootstrap.mean((mass >= low) & (mass < high))
        for low, high in pairwise(WINDOW_EDGES)
    )
    return f"{inside.apply(lambda n, a, b: 2 * n / (a + b), below, above):.2f}"


def _plot(signal: Comparison, background: Comparison) -> Figure:
    colour = plots.colours(signal.values)
    figure, grid = plots.panels(1, 2, colour)
    for axes, (title, each) in zip(grid, (("ttbar", signal), ("W+jets", background)), strict=True):
        plots.spectrum(axes, each, "top_mass", colour)
        axes.text(0.05, 0.88, title, transform=axes.transAxes)
    return figure
