"""The default model away from its training conditions: worse MET, other tags and other jets."""

from dataclasses import replace

import numpy as np

from benchmarks.studies import MET_RESOLUTION
from benchmarks.studies.bench import Bench
from benchmarks.studies.trial import Trial
from monster_hep.arrays import Array
from monster_hep.evaluation.bootstrap import Bootstrap
from monster_hep.evaluation.comparison import CATEGORY_EDGES
from monster_hep.evaluation.tables import Table, bin_labels, summary_tables
from monster_hep.inference.baselines import BASELINE
from monster_hep.model.signature import VECTOR
from monster_hep.physics.kinematics import TOP_MASS, Momentum, momentum_error

EXTRA_SMEARING = (0.0, 15.0, 30.0, 80.0)
SOFT_JETS = 2


def calibration(bench: Bench) -> None:
    """The coverage of dp68 with extra MET smearing, told and untold."""
    reco = bench.reco()
    noise = np.random.default_rng(0).normal(size=(2, len(bench.events)))
    rows = [["MET resolution [GeV]", "Told", "P68 [GeV]", "Within dp68", "Furthest bin", "There"]]
    for extra in EXTRA_SMEARING:
        total = float(np.hypot(MET_RESOLUTION, extra))
        for told in (total, None):
            events = bench.events.shift_met(*extra * noise).told(met_resolution=told)
            comparison = events.compare({"model": events.predict(reco)})
            bins = {
                f"{key} {label}": estimate
                for key, estimates in comparison.binned_coverage["model"]["dp68"].items()
                for label, estimate in zip(
                    bin_labels(CATEGORY_EDGES[key], counts=key == "jets"), estimates, strict=True
                )
                if np.isfinite(estimate.value)
            }
            furthest = max(bins, key=lambda name, bins=bins: abs(bins[name].value - 0.68))
            p68, inside = comparison.accuracy["model"]["p68"], comparison.coverage["model"]["dp68"]
            cells = [f"{p68:.1f}", f"{inside:.1%}", furthest, f"{bins[furthest]:.1%}"]
            rows.append([f"{total:.1f}", "yes" if told else "no", *cells])
    bench.write("calibration", Table("dp68 with extra MET smearing", rows))


def robustness(bench: Bench) -> None:
    """The same events with other tag rates, jet thresholds, jet scales and extra soft jets."""
    changes = _changed_detectors(bench.events)
    rows = [accuracy_row(bench, name, events) for name, events in changes.items()]
    bench.write("robustness", Table("Changed detectors", [ACCURACY_HEADER, *rows]))


def steadiness(bench: Bench) -> None:
    """How many neutrinos a 1% shift of the jet scale moves far, in a sample with soft jets."""
    events = bench.process("inclusive", min_jets=4, min_btags=1)
    methods = {
        "Default": lambda some: some.predict(bench.reco()),
        "Default, told 173 GeV": lambda some: some.told(top_mass=TOP_MASS).predict(bench.reco()),
        "Default, median": lambda some: some.predict(bench.reco("median")),
        "Paper": lambda some: some.predict(bench.paper_reco()),
        BASELINE: Trial.baseline,
    }
    if "median" not in bench.reco().info.estimators:
        del methods["Default, median"]
    bootstrap, rows = Bootstrap(np.ones(len(events))), [["", "Moved by over 20 GeV"]]
    for name, predict in methods.items():
        before, *after = (Momentum.of(predict(_scaled(events, x))) for x in (1, 0.99, 1.01))
        far = np.mean([momentum_error(before, each) > 20 for each in after], axis=0)
        rows.append([name, f"{bootstrap.mean(far):.2%}"])
    bench.write("steadiness", Table("A 1% shift of the jet scale, up or down", rows))


def jet_counts(bench: Bench) -> None:
    """Accuracy and the leptonic b by jet count, with no requirement on jets or tags."""
    events = bench.simulated(bench.test, min_jets=0, min_btags=0)
    predictions = {"Default": events.predict(bench.reco()), BASELINE: events.baseline()}
    comparison = events.compare(predictions)
    count, edges = comparison.jet_count, CATEGORY_EDGES["jets"]
    rows = [["Jets", "Events", "P68 [GeV]", "Baseline P68 [GeV]", "Within dp68"]]
    inside = comparison.binned_coverage["Default"]["dp68"]["jets"]
    for index, label in enumerate(bin_labels(edges, counts=True)):
        where = (count >= edges[index]) & (count < edges[index + 1])
        p68 = [
            f"{comparison.bootstrap.quantile(dp, 0.68, where):.1f}" for dp in comparison.dp.values()
        ]
        rows.append([label, f"{where.sum():,}", *p68, f"{inside[index]:.1%}"])
    leptonic_b = [t for key, t in summary_tables(comparison).items() if key == "leptonic_b"]
    bench.write("jet_counts", Table("By jet count", rows), *leptonic_b)


ACCURACY_HEADER = (
    "",
    "Events",
    "Default P68 [GeV]",
    "Paper P68 [GeV]",
    "Baseline P68 [GeV]",
    "Within dp68",
)


def accuracy_row(bench: Bench, label: str, events: Trial) -> list[str]:
    """One row under ``ACCURACY_HEADER``."""
    predictions = {
        "Default": events.predict(bench.reco()),
        "Paper": events.predict(bench.paper_reco()),
        BASELINE: events.baseline(),
    }
    comparison = events.compare(predictions)
    p68 = [f"{comparison.bootstrap.quantile(dp, 0.68):.1f}" for dp in comparison.dp.values()]
    return [label, f"{len(events):,}", *p68, f"{comparison.coverage['Default']['dp68']:.1%}"]


def _scaled(trial: Trial, factor: float) -> Trial:
    """The jets on another energy scale, with MET following."""
    jets, counts = trial.events.jets, trial.events.counts
    rows, lost = np.repeat(np.arange(len(trial)), counts), (1 - factor) * jets["pt"]
    recoil = (np.bincount(rows, lost * f(jets["phi"]), len(trial)) for f in (np.cos, np.sin))
    changed = {**jets, "pt": factor * jets["pt"], "mass": factor * jets["mass"]}
    return Trial(replace(trial.events, jets=changed)).shift_met(*recoil)


def _changed_detectors(events: Trial) -> dict[str, Trial]:
    generator = np.random.default_rng(0)
    jets, btag = events.sample.jets[..., :4], events.sample.jets[..., 4] > 0
    pt, chance = jets[..., 0], generator.random(btag.shape)

    def with_jets(jets: Array = jets, btag: Array = btag) -> Trial:
        columns = dict(zip(VECTOR, jets.reshape(-1, 4).T, strict=True), btag=btag.ravel())
        return Trial(replace(events.events, jets=columns, counts=np.full(*btag.shape)))

    soft = generator.uniform([25, -2.5, -np.pi, 3], [40, 2.5, np.pi, 8], (len(jets), SOFT_JETS, 4))
    return {
        "As simulated": with_jets(),
        "30% of the tags lost": with_jets(btag=btag & (chance > 0.3)),
        "No tags": with_jets(btag=np.zeros_like(btag)),
        "10% more mistags": with_jets(btag=btag | (chance < 0.1)),
        "Jets above 30 GeV": with_jets(jets * (pt > 30)[..., None]),
        "Jets above 40 GeV": with_jets(jets * (pt > 40)[..., None]),
        "Jet scale -5%, MET follows": _scaled(events, 0.95),
        "Jet scale +5%, MET follows": _scaled(events, 1.05),
        "Two more jets of 25-40 GeV": with_jets(
            np.concatenate([jets, soft], axis=1), np.pad(btag, ((0, 0), (0, SOFT_JETS)))
        ),
    }
