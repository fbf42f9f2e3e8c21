"""The dilepton model beside the classical methods and nu2-Flows."""

import numpy as np
import torch

from benchmarks.nu2flows import Nu2Flows
from benchmarks.nuflows import DRAWS
from benchmarks.studies.bench import Bench
from benchmarks.studies.top_tables import TOLD, UNFOLDING, own_predictions, top_tables
from benchmarks.studies.trial import Trial
from monster_hep.evaluation import top_plots
from monster_hep.evaluation.prediction import Prediction
from monster_hep.evaluation.tables import Table
from monster_hep.inference.baselines import WEIGHTING
from monster_hep.nn.networks.dilepton import DileptonNetwork
from monster_hep.physics.kinematics import Momentum, four, invariant_mass, rows_of

NAME, SIGNATURE = "dilepton", DileptonNetwork.SIGNATURE
FLOW, FLOW_DRAW = f"nu2-Flows, best of {DRAWS}", "nu2-Flows, a draw"


def dilepton(bench: Bench) -> None:
    """The sample pair_ttbar with two jets and a tag; with ``--trained``, beside nu2-Flows."""
    told = {name: getattr(bench.read, name) for name in ("top_mass", "met_resolution")}
    events = bench.process("pair_ttbar", SIGNATURE, min_jets=2, min_btags=1).told(**told)
    predictions, tables = own_predictions(bench, NAME, events), []
    predictions["A draw"] = events.predict(bench.top_reco(NAME, "sample"))
    if has_flow := bench.trained and "nu2flows" in bench.results.runs:
        flow = bench.results.restore(Nu2Flows(), bench.results.runs["nu2flows"], "kept")
        draws, truth = flow.draw(*events.tensors()), torch.from_numpy(events.sample.truth[:6])
        for label, count in ((FLOW, DRAWS), (FLOW_DRAW, 1)):
            predictions[label] = _with_tops(events, draws.best_of(count), predictions[TOLD])
        predictions[FLOW]["log_density"] = flow.log_density(*events.tensors(), truth).numpy()
    comparison = events.compare(predictions)
    if has_flow:
        ours, theirs = (comparison.accuracy[name]["log_density"] for name in (TOLD, FLOW))
        lead = f"{ours.apply(np.subtract, theirs):.3f}"
        tables.append(Table(FLOW, [["Our log density less its"], [lead]]))
    bench.write(NAME, *top_tables(comparison), *tables)
    shown = events.compare({name: predictions[name] for name in (TOLD, UNFOLDING, WEIGHTING)})
    bench.draw(NAME, top_plots.responses, shown)


def _with_tops(events: Trial, neutrinos: torch.Tensor, ours: Prediction) -> Prediction:
    """The flow pairs no jets, so its tops are sums with our model's; NaN where that has none."""
    event, each = events.sample.named_event(), np.arange(len(events))
    leptons = np.array([four(Momentum.of(event, prefix)) for prefix in SIGNATURE.lepton_prefixes])
    leptons = np.where(event["lepton_charge"] > 0, leptons, leptons[::-1])
    jets = four(Momentum.of(events.sample.named_slots()))
    bs = [np.where(x < 0, np.nan, jets[:, x, each]) for x in (ours["b_slot"], ours["bbar_slot"])]
    found = [
        four(Momentum(*rows, 0 * rows[0])) for rows in neutrinos.double().numpy().reshape(2, 3, -1)
    ]
    tops = leptons + found + np.array(bs)
    rows = rows_of(neutrino=found[0], antineutrino=found[1], top=tops[0], antitop=tops[1])
    return rows | {"m_tt": invariant_mass(tops.sum(0))}
