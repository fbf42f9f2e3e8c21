"""The model on every process with one lepton, told the top mass and not."""

import numpy as np

from benchmarks.studies.bench import Bench
from benchmarks.studies.trial import Trial
from monster_hep.evaluation.tables import Table
from monster_hep.inference.baselines import BASELINE
from monster_hep.physics.kinematics import TOP_MASS

# Each row's sample, selection, and least ``GenScale``.
PROCESSES = {
    "Inclusive ttbar": ("inclusive", {}, 0),
    "Inclusive ttbar, 4+ jets, 1+ tag": ("inclusive", {"min_jets": 4, "min_btags": 1}, 0),
    "Z' to ttbar": ("zprime", {}, 0),
    "Single top": ("singletop", {}, 0),
    "WW": ("ww", {}, 0),
    "W+jets": ("wjets", {}, 0),
    "Boosted W": ("wboosted", {}, 0),
    "Boosted W above 1 TeV": ("wboosted", {}, 1000),
    "W'": ("wprime", {}, 0),
    "W' above 1 TeV": ("wprime", {}, 1000),
}
SHELL_EDGES = (0.1, 0.5, 0.8, 0.9, 0.95)


def processes(bench: Bench) -> None:
    """P68 beside the quadratic's, the coverage of dp68, and the calibration of on_shell_prob."""
    reco, on_shell = bench.reco(), []
    header = ["", "Events", "Quadratic's P68 [GeV]", "P68 over it", "Told 173 GeV"]
    rows = [[*header, "Within dp68", "Told 173 GeV"]]
    for label, (name, selection, least) in PROCESSES.items():
        events = bench.process(name, **selection)
        events = events.take(np.flatnonzero(events.scale > least))
        predictions = {
            "untold": events.predict(reco),
            "told": events.told(top_mass=TOP_MASS).predict(reco),
        }
        comparison = events.compare(predictions | {BASELINE: events.baseline()})
        p68 = {key: comparison.bootstrap.quantile(dp, 0.68) for key, dp in comparison.dp.items()}
        ratios = [f"{p68[key].apply(np.divide, p68[BASELINE]):.2f}" for key in predictions]
        inside = [f"{comparison.coverage[key]['dp68']:.1%}" for key in predictions]
        rows.append([label, f"{len(events):,}", f"{p68[BASELINE].value:.0f}", *ratios, *inside])
        on_shell += [] if least or selection else [events]
    tables = [Table("Every process", rows)]
    if "on_shell" in reco.signature.flags:
        tables.append(_on_shell(bench, on_shell))
    bench.write("processes", *tables)


def _on_shell(bench: Bench, samples: list[Trial]) -> Table:
    said = np.concatenate([bench.reco().solve(x.events).columns["on_shell_prob"] for x in samples])
    true = np.concatenate([each.sample.label[-1] > 0 for each in samples])
    bins = np.digitize(said, SHELL_EDGES)
    rows = [["Mean on_shell_prob", "Share that is on shell", "Events"]] + [
        [f"{said[bins == n].mean():.1%}", f"{true[bins == n].mean():.1%}", f"{sum(bins == n):,}"]
        for n in np.unique(bins)
    ]
    return Table("The calibration of on_shell_prob", rows).transposed()
