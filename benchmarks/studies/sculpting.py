"""Does the network pull events toward the top mass that it was trained with?"""

import numpy as np
from matplotlib.figure import Figure

from benchmarks.studies.bench import Bench
from benchmarks.studies.trial import Trial
from monster_hep.arrays import Array
from monster_hep.evaluation import plots
from monster_hep.evaluation.bootstrap import Estimate
from monster_hep.evaluation.comparison import Comparison
from monster_hep.evaluation.prediction import BASELINE
from monster_hep.evaluation.tables import Table
from monster_hep.physics.kinematics import delta_phi

TOP_SAMPLES = {"top168": 168.0, "ttbar173": 173.0, "top178": 178.0}
WINDOW = (150.0, 200.0)


def sculpting(bench: Bench) -> None:
    """Top samples of three masses, W+jets, and a heavy resonance, from ``examples/simulate``."""
    tops = {
        mass: _compare(bench, _load(bench, name, min_jets=4, min_btags=1))
        for name, mass in TOP_SAMPLES.items()
    }
    background = _compare(bench, _load(bench, "wjets", min_jets=4, min_btags=0))
    bench.write("sculpting", _response(tops), _peak(background))
    bench.draw("sculpting", _plot, tops[173.0], background)


def _load(bench: Bench, name: str, **selection: object) -> Trial:
    return bench.simulated(sorted((bench.folder("samples") / name).glob("*.root")), **selection)


def _compare(bench: Bench, events: Trial) -> Comparison:
    predictions = {
        "Default": events.predict(bench.reco()),
        "Paper": events.predict(bench.paper_reco()),
        BASELINE: events.baseline(),
    }
    return events.compare(predictions)


def _top_masses(comparison: Comparison, name: str, fixed_jet: Array) -> list[Array]:
    """With a jet that is the same for every method, and with the method's own choice."""
    slots = (fixed_jet, comparison.leptonic_b[name])
    return [comparison.with_jet(name, slot)["top_mass"] for slot in slots]


def _response(tops: dict[float, Comparison]) -> Table:
    columns = ("slope", "half width [GeV]", "mass error [GeV]")
    rows = [["", *(f"{jet}: {column}" for jet in ("True b", "Own b") for column in columns)]]
    for name in tops[173.0].values:
        masses = {m: _top_masses(c, name, c.true_b) for m, c in tops.items()}
        rows.append([name])
        for jet in range(2):
            medians = [c.bootstrap.quantile(masses[m][jet], 0.5) for m, c in tops.items()]
            slope, error = _slope(list(tops), medians)
            width = tops[173.0].bootstrap.half_width(masses[173.0][jet])
            # The median's error in a sample of 10,000 events, turned into one on the true mass.
            scaled = [
                e.error * (len(c) / 1e4) ** 0.5 for e, c in zip(medians, tops.values(), strict=True)
            ]
            rows[-1] += [
                f"{slope:.2f} ± {error:.2f}",
                f"{width:.1f}",
                f"{np.mean(scaled) / slope:.2f}",
            ]
    sizes = ", ".join(f"{len(each):,}" for each in tops.values())
    return Table(f"Median top mass against the true one ({sizes} events)", rows)


def _slope(masses: list[float], medians: list[Estimate]) -> tuple[float, float]:
    values, errors = np.array([(each.value, each.error) for each in medians]).T
    fit, covariance = np.polyfit(masses, values, 1, w=1 / errors, cov="unscaled")
    return fit[0], covariance[0, 0] ** 0.5


def _peak(background: Comparison) -> Table:
    jets, lepton = background.sample.jets, background.sample.lepton[:, None]
    distance = np.hypot(jets[..., 1] - lepton[..., 1], delta_phi(jets[..., 2], lepton[..., 2]))
    nearest = np.where(jets[..., 0] > 0, distance, np.inf).argmin(axis=1)
    low, high = WINDOW
    rows = [["", "Jet nearest the lepton", "Own b"]]
    for name in background.values:
        inside = [(m > low) & (m < high) for m in _top_masses(background, name, nearest)]
        rows.append([name, *(f"{background.bootstrap.mean(each):.1%}" for each in inside)])
    title = f"Share of {len(background):,} W+jets events at {low:g} to {high:g} GeV"
    return Table(title, rows)


def _plot(signal: Comparison, background: Comparison) -> Figure:
    colour = plots.colours(signal.values)
    figure, grid = plots.panels(1, 2, colour)
    for axes, comparison, title in zip(
        grid, (signal, background), ("ttbar", "W+jets"), strict=True
    ):
        plots.spectrum(axes, comparison, "top_mass", colour)
        axes.text(0.05, 0.88, title, transform=axes.transAxes)
    return figure
