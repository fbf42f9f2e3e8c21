"""Every method on the test events: one table, the default model's leads, and the paper's plots."""

import awkward as ak
import numpy as np
import torch
from torch import Tensor

import monster_hep as mh
from benchmarks.nuflows import DRAWS
from benchmarks.studies.bench import Bench, events_per_second, reco_rate, rounded
from benchmarks.studies.trial import from_tensor
from monster_hep.density.coordinates import cartesian
from monster_hep.evaluation import plots
from monster_hep.evaluation.comparison import Comparison
from monster_hep.evaluation.prediction import ETA_GRID, EXAMPLE_EVENTS, Prediction
from monster_hep.evaluation.tables import Table, figure_table
from monster_hep.inference.baselines import BASELINE

DEFAULT, UNTOLD = "Default", "Default, no top mass"
PAPER = "Paper, component"
FLOW = f"nu-Flows, best of {DRAWS}"
DEFAULT_MEDIAN = "Default, median"
PAPER_MEDIAN = "Paper, median of draws"
FLOW_MEDIAN = "nu-Flows, median of draws"
COLUMNS = ("p68", "p95", "rmse_pt", "rmse_eta", "rmse_energy", "log_density")
MARGINAL_DRAWS = 1024


def table(bench: Bench) -> None:
    """Accuracy, log density and speed of every method; of nu-Flows only with ``--trained``."""
    events, few = bench.events, bench.few_events
    predictions = {BASELINE: events.baseline()}
    rates = {
        BASELINE: events_per_second(
            lambda o: mh.solve_w_mass(o.arguments["lepton"], o.arguments["met"]), events
        )
    }
    if bench.trained:
        predictions |= _flow_predictions(bench)
        rates["nu-Flows, sample"] = events_per_second(
            lambda o: bench.flow.draw(*o.tensors(), 1), few
        )
        rates[FLOW] = events_per_second(lambda o: bench.flow.point(*o.tensors()), few.first(512))
    estimators = ("sample", "empirical", "lbfgs", "component")
    recos = {f"Paper, {estimator}": bench.paper_reco(estimator) for estimator in estimators}
    recos |= {UNTOLD: bench.reco(), DEFAULT: bench.reco(), DEFAULT_MEDIAN: bench.reco("median")}
    for name, reco in recos.items():
        told = events.told(top_mass=None) if name == UNTOLD else events
        predictions[name], rates[name] = told.predict(reco), reco_rate(reco, told)
        predictions[name] |= told.densities(reco) if name in (PAPER, UNTOLD, DEFAULT) else {}
    draws = events.posterior(recos[PAPER]).sample(DRAWS)
    polar = np.stack([np.asarray(ak.to_numpy(draws[field])).T for field in ("pt", "eta", "phi")])
    predictions[PAPER_MEDIAN] = from_tensor(geometric_median(torch.from_numpy(polar)))

    comparison = events.compare(predictions)
    shown = {
        name: {key: figures[key] for key in COLUMNS if key in figures}
        for name, figures in comparison.accuracy.items()
    }
    accuracy = figure_table(f"{len(events):,} test events", shown)
    speed = ["Events/s", *(rounded(rates[name]) if name in rates else "-" for name in shown)]
    combined = Table(accuracy.title, [*accuracy.rows, speed]).transposed()
    bench.write("table", combined, _leads(comparison, rates))

    main = {name: predictions[name] for name in (DEFAULT, PAPER, FLOW, BASELINE) if name in shown}
    points = events.compare(main)
    for plot in (plots.momentum_errors, plots.spectra, plots.residuals, plots.posteriors):
        bench.draw(plot.__name__, plot, points)
    sampled = {name: each for name, each in predictions.items() if name.endswith("sample")}
    bench.draw("sampled_spectra", plots.spectra, events.compare(sampled))


def geometric_median(neutrinos: Tensor) -> Tensor:
    """The momentum closest on average to draws (3, draws, N), by Weiszfeld's iteration.

    Neither paper uses it. It shows what a posterior can give when it is not asked for a mode.
    """
    momenta = cartesian(neutrinos)
    centre = momenta.median(1).values
    for _ in range(10):
        weight = ((momenta - centre.unsqueeze(1)).square().sum(0) + 1).rsqrt()
        centre = (weight * momenta).sum(1) / weight.sum(0)
    px, py, pz = centre
    return torch.stack((px.hypot(py), (pz / px.hypot(py)).asinh(), py.atan2(px)))


def _flow_predictions(bench: Bench) -> dict[str, Prediction]:
    truth = torch.from_numpy(bench.events.sample.truth)
    first = bench.flow.draw(*bench.events.first(EXAMPLE_EVENTS).tensors(), MARGINAL_DRAWS)
    edges = ETA_GRID[::4]
    bin_of = np.minimum(np.arange(len(ETA_GRID)) // 4, len(edges) - 2)
    counts = np.array([np.histogram(eta, edges)[0] for eta in first.neutrinos[1].T.numpy()])
    mode = dict(
        from_tensor(bench.flow_draws.best_of(DRAWS)),
        log_density=bench.sharpest_flow.log_density(*bench.events.tensors(), truth).numpy(),
        eta_density=(counts / (MARGINAL_DRAWS * np.diff(edges)))[:, bin_of],
    )
    sample = from_tensor(bench.flow_draws.best_of(1))
    median = geometric_median(bench.sharpest_flow.draw(*bench.events.tensors()).neutrinos)
    return {"nu-Flows, sample": sample, FLOW: mode, FLOW_MEDIAN: from_tensor(median)}


def _leads(comparison: Comparison, rates: dict[str, float]) -> Table:
    rows = [["", "P68 lower by", "P95 lower by", "Log density higher by", "Times as fast"]]
    pairs = [(DEFAULT, other) for other in (BASELINE, FLOW, PAPER, FLOW_MEDIAN, PAPER_MEDIAN)]
    pairs += [(UNTOLD, PAPER), (DEFAULT_MEDIAN, PAPER_MEDIAN), (PAPER, FLOW)]
    for name, other in (pair for pair in pairs if pair[1] in comparison.accuracy):
        ours, theirs = comparison.accuracy[name], comparison.accuracy[other]
        cells = [f"{ours[k].apply(lambda a, b: 1 - a / b, theirs[k]):.1%}" for k in ("p68", "p95")]
        density = "-"
        if "log_density" in theirs:
            density = f"{ours['log_density'].apply(np.subtract, theirs['log_density']):.3f}"
        speed = f"{float(f'{rates[name] / rates[other]:.2g}'):,g}" if other in rates else "-"
        rows.append([f"{name} over {other}", *cells, density, speed])
    return Table("Leads, with errors from a paired bootstrap", rows)
