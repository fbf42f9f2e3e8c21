"""The lepton+jets model beside the classical methods and SPANet."""

import json
from dataclasses import replace
from itertools import pairwise

import awkward as ak
import numpy as np
import uproot

import monster_hep as mh
from benchmarks.studies.bench import Bench
from benchmarks.studies.public import NANOAOD_FILES
from benchmarks.studies.sculpting import peak_of, slope_of
from benchmarks.studies.top_tables import TOLD, UNFOLDING, UNTOLD, own_predictions, top_tables
from benchmarks.studies.trial import Trial
from monster_hep.arrays import Array
from monster_hep.evaluation import top_plots
from monster_hep.evaluation.bootstrap import Bootstrap, bins_of
from monster_hep.evaluation.comparison import Comparison
from monster_hep.evaluation.prediction import Prediction
from monster_hep.evaluation.tables import Table, series_table
from monster_hep.inference.baselines import CHI_SQUARE
from monster_hep.inference.top_solvers import chi_square as chi_square_solver
from monster_hep.model.signature import extra
from monster_hep.nn.networks.lepton_jets import LeptonJetsNetwork
from monster_hep.physics.kinematics import TOP_MASS, Momentum, four, invariant_mass, mass_of
from monster_hep.physics.lepton_jets import both_roots

NAME, SIGNATURE = "lepton_jets", LeptonJetsNetwork.SIGNATURE
RESONANCE_EDGES = (600, 1000, 2000, 4000)


def _selected(bench: Bench) -> Trial:
    return bench.load(bench.test, replace(bench.read, min_jets=4, min_btags=2), SIGNATURE)


def _unknown(events: Trial) -> Prediction:
    return dict.fromkeys((*SIGNATURE.vector_rows, "m_tt"), np.full(len(events), np.nan))


def _by_definition(bench: Bench, comparison: Comparison) -> Table:
    """A quark can leave two labelled jets, of which the other tables count only the harder."""
    read = replace(bench.read, min_jets=4, min_btags=2, extras=("Jet_origin",))
    labelled = bench.load(bench.test, read, replace(SIGNATURE, jet_extras=read.extras))
    origin, codes = (
        labelled.sample.named_slots()[extra("Jet_origin")],
        np.array([[1], [2], [3], [3]]),
    )
    complete = (comparison.sample.label >= 0).all(0)
    single = complete & (np.count_nonzero(origin, axis=0) == len(codes))
    columns = {}
    for name, each in comparison.predictions.items():
        slots = np.array([each[f"{role}_slot"] for role in SIGNATURE.roles])
        right = ((np.take_along_axis(origin, slots, 0) == codes) & (slots >= 0)).all(0)
        columns[name] = [comparison.bootstrap.mean(right, where) for where in (complete, single)]
    labels = ["Either labelled jet counts", "Only events with one jet a quark"]
    return series_table("All jets right, if all are there", labels, columns, ".1%")


def lepton_jets(bench: Bench) -> None:
    """Events with four jets and two tags; with ``--trained``, beside SPANet if it is there."""
    events = _selected(bench)
    predictions = own_predictions(bench, NAME, events)
    default = mh.NeutrinoReconstructor()
    neutrino = Trial(events.events).predict(default)
    peers = [["", "Minutes", "Epochs", "Right in validation"]]
    for folder in bench.trained.glob("spanet") if bench.trained else ():
        from benchmarks.spanet_peer import Spanet

        peer, history = Spanet(folder), json.loads((folder / "history.json").read_text())
        predictions[folder.name] = _unknown(events) | peer.predict(events.sample)
        last = history[-1]
        curve = ", ".join(f"{each['right']:.1%}" for each in history[::2])
        peers.append([folder.name, f"{last['minutes']:.0f}", f"{last['epochs']:.0f}", curve])
    comparison = events.compare(predictions)
    single = Trial(events.events).compare({"default": neutrino}).accuracy["default"]["p68"]
    gap = comparison.accuracy[TOLD]["neutrino_p68"].apply(np.subtract, single)
    leads = [["", "Ours less theirs"], ["The default model's neutrino P68 [GeV]", f"{gap:.1f}"]]
    right = {name: each["jets_right"] for name, each in comparison.tops.summary.items()}
    for name, *_ in peers[1:]:
        leads.append(
            [f"{name}: all jets right", f"{right[TOLD].apply(np.subtract, right[name]):.1%}"]
        )
    tables = [Table("Paired differences", leads), *[Table("SPANet", peers)] * (len(peers) > 1)]
    bench.write(NAME, *top_tables(comparison), _by_definition(bench, comparison), *tables)
    shown = events.compare({name: predictions[name] for name in (TOLD, UNFOLDING, CHI_SQUARE)})
    bench.draw(NAME, top_plots.linearity, shown)


def chi_square(bench: Bench) -> None:
    """The chi-square's constants: the median and half width of each term for the right jets.

    Its defaults are this study's on a training file.
    """
    events = _selected(bench)
    sample = events.sample.take((events.sample.label >= 0).all(0)).map(lambda x: x.astype(float))
    each, event = np.arange(len(sample.weight)), sample.named_event()
    jets = four(Momentum.of(sample.named_slots()))
    b_lep, b_had, q1, q2 = (jets[:, slot.astype(int), each] for slot in sample.label)
    lepton = Momentum.of(event, "lepton_")
    roots = both_roots(lepton, Momentum.of(event | {"met_eta": 0 * each}, "met_"))
    true_pz = four(Momentum.of(sample.named_truth(), "neutrino_"))[3]
    leptonic = four(lepton) + roots[:, abs(roots[3] - true_pz).argmin(0), each] + b_lep
    w, hadronic = invariant_mass(q1 + q2), q1 + q2 + b_had
    terms = {
        "hadronic_w": w,
        "hadronic_top_less_w": invariant_mass(hadronic) - w,
        "leptonic_top": invariant_mass(leptonic),
        "pt_balance": np.hypot(*hadronic[1:3]) - np.hypot(*leptonic[1:3]),
    }
    statistics, rows = Bootstrap(sample.weight), [["", "Centre [GeV]", "Width [GeV]"]]
    for name, values in terms.items():
        rows.append(
            [
                name,
                f"{statistics.quantile(values, 0.5):.1f}",
                f"{statistics.half_width(values):.1f}",
            ]
        )
    summary = events.compare({CHI_SQUARE: events.predict(chi_square_solver())}).tops.summary
    rows.append(["m_tt_resolution", "-", f"{summary[CHI_SQUARE]['m_tt_half_width']:.3f}"])
    bench.write("chi_square", Table("The chi-square's constants", rows))


def resonances(bench: Bench) -> None:
    """Z' events of any jet count, in bins of the true m_tt; and the width of one near 1 TeV."""
    events = bench.process("zprime", SIGNATURE).told(top_mass=TOP_MASS)
    comparison = events.compare(own_predictions(bench, NAME, events))
    true, statistics = comparison.values[comparison.truth_label]["m_tt"], comparison.bootstrap
    ratios = {
        name: comparison.values[name]["m_tt_ratio"]
        for name in (TOLD, UNTOLD, UNFOLDING, CHI_SQUARE)
    }
    labels = [
        f"Median, {low / 1e3:g} to {high / 1e3:g} TeV" for low, high in pairwise(RESONANCE_EDGES)
    ]
    labels += ["Half width at 0.85 to 1.2 TeV, where the chi-square solves", "Events solved"]
    near = (events.scale > 850) & (events.scale < 1200) & np.isfinite(ratios[CHI_SQUARE])
    columns = {
        name: [
            *(statistics.quantile(ratio, 0.5, where) for where in bins_of(true, RESONANCE_EDGES)),
            statistics.half_width(ratio * true / events.scale, near),
            statistics.mean(np.isfinite(ratio)),
        ]
        for name, ratio in ratios.items()
    }
    bench.write("resonances", series_table("m_tt over the true one", labels, columns, ".3f"))


def _top_masses(comparison: Comparison, name: str) -> dict[str, Array]:
    each, events = comparison.predictions[name], np.arange(len(comparison))
    b_lep, *hadronic = (
        Momentum(*(np.where(slot < 0, np.nan, x) for x in comparison.jets.take((slot, events))))
        for slot in (each[f"{role}_slot"] for role in SIGNATURE.roles)
    )
    return {
        "the tops' mass": each["hadronic_top_mass"],
        "m(l nu b)": mass_of(comparison.lepton, Momentum.of(each, "neutrino_"), b_lep),
        "m(jjb)": mass_of(*hadronic),
    }


def top_peaks(bench: Bench) -> None:
    """How three top masses follow the true one, and whether W+jets with four jets grows a peak."""
    reco, tops = bench.top_reco(NAME), bench.process("masses", SIGNATURE, min_jets=4, min_btags=1)
    signal, background = (
        events.compare(
            {
                UNTOLD: events.predict(reco),
                "Told 173 GeV": events.told(top_mass=TOP_MASS).predict(reco),
                CHI_SQUARE: events.predict(chi_square_solver()),
            }
        )
        for events in (tops, bench.process("wjets", SIGNATURE, min_jets=4))
    )
    rows = [["", "Slope", "W+jets peak"]]
    for name in signal.predictions:
        for label, mass in list(_top_masses(signal, name).items())[name != UNTOLD :]:
            peak = peak_of(background, _top_masses(background, name)[label])
            rows.append([f"{name}: {label}", slope_of(signal, mass, tops.scale), peak])
    bench.write("top_peaks", Table(f"The pull, with {len(background):,} W+jets events", rows))


def top_public(bench: Bench) -> None:
    """CMS's ttbar, which has truth; and KLFitter's, where methods can only be compared."""
    (name, btag), folder = NANOAOD_FILES["CMS ttbar"], bench.folder("public")
    read = mh.ReadOptions(btag=btag, met="MET", truth="auto", top_mass=172.5, min_jets=4)
    events = bench.load(folder / name, read, SIGNATURE)
    predictions = own_predictions(bench, NAME, events)
    cms = top_tables(events.compare({key: predictions[key] for key in (TOLD, CHI_SQUARE)}))[0]

    with uproot.open(folder / "klfitter_ljets.root") as file:
        tree = file["nominal"].arrays()
    lepton, jets = (
        ak.zip({k: tree[f"{x}_{k}"] for k in ("pt", "eta", "phi", "e")}) for x in ("lepton", "jet")
    )
    given = lepton[["pt", "eta", "phi"]], jets, ak.zip({"pt": tree.met_met, "phi": tree.met_phi})
    ours = bench.top_reco(NAME)(*given, btag=tree.jet_has_btag > 0, top_mass=172.5)
    theirs = mh.solve_chi_square(*given, btag=tree.jet_has_btag > 0)
    agree = [ak.fill_none(ours[name] == theirs[name], False) for name in SIGNATURE.named("jet")]
    same = ak.mask(np.all(agree, axis=0), ~ak.is_none(theirs))
    rows = [
        [
            "Events",
            "Answered",
            "With four clean jets",
            "Same jets as the chi-square",
            "Where prob > 0.7",
        ],
        [
            str(len(ours)),
            str(ak.count(ours.prob)),
            str(ak.count(theirs.chi2)),
            f"{ak.mean(same):.0%}",
            f"{ak.sum(same[ours.prob > 0.7])} of {ak.sum(ours.prob > 0.7)}",
        ],
    ]
    bench.write(
        "top_public", replace(cms, title=f"CMS ttbar, {cms.title}"), Table("KLFitter", rows)
    )
