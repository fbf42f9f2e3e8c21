"""What the studies of both ttbar models share."""

from benchmarks.studies.bench import Bench
from benchmarks.studies.trial import Trial
from monster_hep.evaluation.comparison import Comparison
from monster_hep.evaluation.prediction import Prediction
from monster_hep.evaluation.tables import Table, figure_table, summary_tables
from monster_hep.inference.baselines import baselines_for

TOLD, UNTOLD, UNFOLDING = "Ours", "No top mass", "unfolding"


def own_predictions(bench: Bench, name: str, events: Trial) -> dict[str, Prediction]:
    """Of a ttbar model, told the top mass and not; of its estimate for unfolding; of baselines."""
    reco, top_mass = bench.top_reco(name), events.events.constants.get("top_mass")
    cases = {TOLD: events, UNTOLD: events.told(top_mass=None)}
    found = {label: each.predict(reco) | each.densities(reco) for label, each in cases.items()}
    found[UNFOLDING] = events.predict(bench.top_reco(name, UNFOLDING))
    baselines = baselines_for(reco.signature, top_mass)
    return found | {label: events.predict(method) for label, method in baselines.items()}


def top_tables(comparison: Comparison) -> list[Table]:
    """The event's figures with the momenta's errors, then the jets, ``prob`` and the responses."""
    shown = {
        name: figures | {k: x for k, x in comparison.accuracy[name].items() if "rmse" not in k}
        for name, figures in comparison.tops.summary.items()
    }
    tables = summary_tables(comparison)
    others = (tables[key] for key in ("assignment", "calibration", "diagonals") if key in tables)
    return [figure_table(f"{len(comparison):,} events", shown), *others]
