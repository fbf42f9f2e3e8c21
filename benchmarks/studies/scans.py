"""Tables from the training stage: the scan over K, seeds, ablations and learning curves."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks.nuflows import NuFlows
from benchmarks.studies.bench import Bench
from benchmarks.studies.results import Record, best_checkpoint
from benchmarks.studies.train import EXTRA_SMEARING
from benchmarks.studies.trial import from_tensor
from monster_hep.evaluation import plots
from monster_hep.evaluation.tables import LABELS, Table
from monster_hep.model.architectures import PaperArchitecture
from monster_hep.nn.networks.paper import PaperNetwork

COLUMNS = {
    "p68": ("P68 [GeV]", ".1f"),
    "p95": ("P95 [GeV]", ".0f"),
    "log_density": ("Mean log density", ".2f"),
}
ABLATION_COLUMNS = COLUMNS | {
    "p68_component": ("P68 of component", ".1f"),
    "p68_smeared": (f"P68, MET smeared by {EXTRA_SMEARING:g} GeV", ".1f"),
    "coverage_smeared": ("Within dp68 there", ".0%"),
}
Figures = Mapping[str, float]


def scan(bench: Bench) -> None:
    """The paper's network with K = 2 to 8."""
    bench.write("scan", _validation_table("Scan over K", bench.results.group("scan"), COLUMNS))


def ablation(bench: Bench) -> None:
    """What each idea of the default model buys."""
    runs = bench.results.group("ablation")
    bench.write("ablation", _validation_table("Ablations", runs, ABLATION_COLUMNS))


def peers(bench: Bench) -> None:
    """The flow and the paper's network, which also runs in the lepton's frame."""
    runs = [run for name in ("nuflows", "paper", "frame") for run in bench.results.group(name)]
    bench.write("peers", _validation_table("Peers", runs, COLUMNS))
    bench.draw("history", _plot_history, [bench.results.group(g)[0] for g in ("paper", "nuflows")])


def curve(bench: Bench) -> None:
    """The paper's network on a quarter, a half and all of the events, for equally many steps."""
    results = bench.results
    runs = [*results.group("paper"), *results.group("curve")]
    by_size = [
        run | {"label": f"{run['label'].partition(',')[0]}, {run['settings']['events']:,} events"}
        for run in sorted(runs, key=lambda run: (run["label"][0], run["settings"]["events"]))
    ]
    bench.write("curve", _validation_table("Learning curves", by_size, COLUMNS))


def seeds(bench: Bench) -> None:
    """The spread over seeds on test events, for the paper's network and nu-Flows."""
    events, results = bench.few_events, bench.results
    inputs, figures = events.tensors(), {}
    for group, network in (
        ("paper", PaperNetwork(PaperArchitecture(), PaperNetwork.SIGNATURE)),
        ("nuflows", NuFlows()),
    ):
        predictions = {}
        for run in results.group(group):
            results.restore(network, run, best_checkpoint(run))
            with torch.no_grad():
                predictions[run["name"]] = from_tensor(network.point(*inputs))
        accuracy = events.compare(predictions, replicas=0).accuracy.values()
        figures[run["label"]] = [{key: e.value for key, e in each.items()} for each in accuracy]
    columns = {key: LABELS[key] for key in figures["Paper"][0]}
    title = f"Mean and spread over seeds, on {len(events):,} test events"
    bench.write("seeds", _spread_table(title, figures, columns))


def _validation_table(
    title: str, runs: Sequence[Record], columns: Mapping[str, tuple[str, str]]
) -> Table:
    figures = defaultdict(list)
    for run in runs:
        density = max(each["log_density"] for each in run["figures"].values())
        figures[run["label"]].append(
            run["figures"][best_checkpoint(run)] | {"log_density": density}
        )
    events = runs[0]["validation_events"]
    return _spread_table(f"{title}, on {events:,} validation events", figures, columns)


def _spread_table(
    title: str, figures: Mapping[str, list[Figures]], columns: Mapping[str, tuple[str, str]]
) -> Table:
    def cell(values: list[float], spec: str) -> str:
        if len(values) < 2:
            return format(values[0], spec) if values else "-"
        return f"{np.mean(values):{spec}} ± {np.std(values, ddof=1):{spec}}"

    rows = [["", "Seeds", *(label for label, _ in columns.values())]]
    for label, runs in figures.items():
        cells = [cell([r[k] for r in runs if k in r], spec) for k, (_, spec) in columns.items()]
        rows.append([label, str(len(runs)), *cells])
    return Table(title, rows)


def _plot_history(runs: Iterable[Record]) -> Figure:
    histories = {run["label"]: run["history"] for run in runs}
    colour = plots.colours(histories)
    figure, (p68, loss) = plots.panels(1, 2, colour)
    for name, history in histories.items():
        epochs = np.arange(len(history["p68"])) + 1
        p68.plot(epochs, history["p68"], color=colour[name])
        loss.plot(epochs, np.subtract(history["loss"], history["loss"][-1]), color=colour[name])
    p68.set(xlabel="Epoch", ylabel="Validation P68 [GeV]")
    loss.set(xlabel="Epoch", ylabel="Validation loss above its last value")
    return figure
