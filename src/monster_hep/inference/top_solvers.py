"""The classical solvers of the whole ttbar event, as methods and as functions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import awkward as ak
import numpy as np

from monster_hep.arrays import Array, Mask
from monster_hep.events.cleaning import Cleaned
from monster_hep.events.flat import EventSource, FlatResult, Status
from monster_hep.inference import engine
from monster_hep.inference.method import call
from monster_hep.inference.runtimes.host import HostRuntime
from monster_hep.model.info import JetCuts, ModelInfo
from monster_hep.model.signature import DILEPTON, JOINT, LEPTON_JETS, Signature
from monster_hep.options import accepts, parameters
from monster_hep.physics.dilepton import Analytic, Weighting
from monster_hep.physics.kinematics import Momentum
from monster_hep.physics.lepton_jets import ChiSquare, pseudo_top

Formula = Callable[[Momentum, Momentum, Momentum, Mask], dict[str, Array]]
_ANSWER = "answer"


class TopSolver(HostRuntime):
    """Runs a formula where the engine would run a network, on the same clean jets."""

    def __init__(self, signature: Signature, formula: Formula, at_once: int, cuts: JetCuts) -> None:
        self.signature, self._formula = signature, formula
        self.rows, self.batch_size = {_ANSWER: len(signature.answer_rows)}, max(at_once, 1)
        self._info = ModelInfo(
            architecture="",
            shape={},
            signature=signature,
            estimators=(_ANSWER,),
            cache_events=1,
            cuts=cuts,
        )

    def run(self, fold: int, event: Array, jets: Array) -> list[Array]:
        signature = self.signature
        rows = dict(zip(signature.event_rows, event, strict=True))
        jets = np.pad(jets, ((0, 0), (0, max(len(signature.roles) - jets.shape[1], 0)), (0, 0)))
        slots = dict(zip(signature.jet_rows, jets, strict=True))
        leptons = np.array([Momentum.of(rows, prefix) for prefix in signature.lepton_prefixes])
        if signature.leptons == 2:
            leptons = np.where(rows["lepton_charge"] > 0, leptons, leptons[::-1])
        lepton = Momentum(*(leptons.swapaxes(0, 1) if signature.leptons == 2 else leptons[0]))
        met = Momentum.of(rows | {"met_eta": 0 * rows["met_pt"]}, "met_")
        found = self._formula(lepton, met, Momentum.of(slots), slots["btag"] > 0)
        return [np.array([found[name] for name in signature.answer_rows], np.float32)]

    def solve(self, source: EventSource) -> FlatResult:
        names = self.signature.answer_rows

        def finish(values: Array, cleaned: Cleaned) -> Array:
            cleaned.restore_indices(values, names)
            return values

        request = engine.Request(_ANSWER, len(names), finish)
        values, status = engine.infer(self, self._info, source, [request], 1)
        status[status == Status.BAD_ANSWER] = Status.NO_SOLUTION
        return FlatResult.of(dict(zip(names, values, strict=True)), status, self.signature)


def _signature(like: Signature, collection: str, score: str) -> Signature:
    return replace(like, collection=collection, outputs={**like.outputs, score: "score"})


def _cuts(options: dict[str, Any]) -> JetCuts:
    return JetCuts(**{name: options.pop(name) for name in parameters(JetCuts) if name in options})


def chi_square(**options: Any) -> TopSolver:
    """The method behind ``solve_chi_square``."""
    cuts, signature = _cuts(options), _signature(LEPTON_JETS, "TTbarChi2", "chi2")
    return TopSolver(signature, ChiSquare(**options).solve, 256, cuts)


def pseudo_tops(**options: Any) -> TopSolver:
    """The method behind ``solve_pseudo_top``."""
    outputs = {k: x for k, x in LEPTON_JETS.outputs.items() if k not in (JOINT, "m_tt_error")}
    signature = replace(LEPTON_JETS, collection="TTbarPseudo", outputs=outputs)
    return TopSolver(signature, pseudo_top, 2048, _cuts(options))


def weighting(**options: Any) -> TopSolver:
    """The method behind ``solve_neutrino_weighting``."""
    cuts, formula = _cuts(options), Weighting(**options)
    signature = _signature(DILEPTON, "TTbarWeighting", "weight")
    return TopSolver(signature, formula.solve, min(2_000_000 // formula.trials, 512), cuts)


def analytic(**options: Any) -> TopSolver:
    """The method behind ``solve_analytic``."""
    cuts, formula = _cuts(options), Analytic(**options)
    signature = _signature(DILEPTON, "TTbarAnalytic", "weight")
    return TopSolver(signature, formula.solve, 2048 // (formula.smearings + 1), cuts)


def _call(solver: TopSolver, lepton: Any, jets: Any, met: Any, btag: Any, units: str) -> ak.Array:
    return call(solver, {"lepton": lepton, "jets": jets, "met": met, "btag": btag}, units)


@accepts(ChiSquare, JetCuts)
def solve_chi_square(
    lepton: Any, jets: Any, met: Any, *, btag: Any, units: str = "GeV", options: dict[str, Any]
) -> ak.Array:
    """Reconstruct ttbar with one lepton by the least sum of four squared pulls.

    It tries every choice of jets and both W-mass roots. Tagged jets fill the b places, up to two.
    The arguments are the reconstructor's, and the tops are sums of the chosen objects.

    Returns:
        The fields of ``LeptonJetsReconstructor``, and ``chi2``; None with fewer than four jets.
        ``prob`` is the choice's share of exp(-chi2 / 2), and is not calibrated.

    Examples:
        >>> import monster_hep as mh
        >>> events = mh.sample_events()
        >>> ttbar = solve_chi_square(events.Muon, events.Jet, events.MET, btag=events.Jet.btag)
        >>> print(160 < ak.mean(ttbar.hadronic_top.mass[ttbar.chi2 < 5]) < 175)
        True
    """
    return _call(chi_square(**options), lepton, jets, met, btag, units)


@accepts(JetCuts)
def solve_pseudo_top(
    lepton: Any, jets: Any, met: Any, *, btag: Any, units: str = "GeV", options: dict[str, Any]
) -> ak.Array:
    """Reconstruct ttbar with one lepton by ATLAS's pseudo-top rule, which assumes no top mass.

    Of the two hardest tagged jets, the one nearer the lepton is the leptonic b. The W is the pair
    of other jets nearest its mass, and the neutrino is that of ``solve_w_mass``.

    Returns:
        The vectors, ``m_tt`` and indices of ``LeptonJetsReconstructor``; None with fewer than four
        jets or two tags.

    Examples:
        >>> import monster_hep as mh
        >>> events = mh.sample_events()
        >>> ttbar = solve_pseudo_top(events.Muon, events.Jet, events.MET, btag=events.Jet.btag)
        >>> print(ak.all(events.Jet.btag[ak.singletons(ttbar.b_had_index)]))
        True
    """
    return _call(pseudo_tops(**options), lepton, jets, met, btag, units)


@accepts(Weighting, JetCuts)
def solve_neutrino_weighting(
    lepton: Any, jets: Any, met: Any, *, btag: Any, units: str = "GeV", options: dict[str, Any]
) -> ak.Array:
    """Reconstruct ttbar with two leptons by scanning both neutrinos' eta.

    At each point the W and top masses fix the neutrinos, and the pair nearest to MET is kept. The
    b jets are the two hardest, tagged ones first, in either pairing.

    Returns:
        The fields of ``DileptonReconstructor``, and ``weight``; None without two jets or a
        solution. ``prob`` is the pairing's share of the weight, and is not calibrated.

    Examples:
        >>> import monster_hep as mh
        >>> events = mh.sample_events("dilepton")[:100]
        >>> leptons = ak.concatenate([events.Electron, events.Muon], axis=1)
        >>> ttbar = solve_neutrino_weighting(leptons, events.Jet, events.MET, btag=events.Jet.btag)
        >>> print(f"{ak.min(ttbar.top.mass):.1f} to {ak.max(ttbar.top.mass):.1f}")
        171.0 to 174.0
    """
    return _call(weighting(**options), lepton, jets, met, btag, units)


@accepts(Analytic, JetCuts)
def solve_analytic(
    lepton: Any, jets: Any, met: Any, *, btag: Any, units: str = "GeV", options: dict[str, Any]
) -> ak.Array:
    """Reconstruct ttbar with two leptons by the quartic of Sonnenschein, with CMS's smearing.

    Each smearing of the leptons, the jets and both W masses keeps its solution of least m_tt.
    These are averaged with the density of both m(l b) as the weight, and the top mass is reset.

    Returns:
        As ``solve_neutrino_weighting``.

    Examples:
        >>> import monster_hep as mh
        >>> events = mh.sample_events("dilepton")[:100]
        >>> leptons = ak.concatenate([events.Electron, events.Muon], axis=1)
        >>> ttbar = solve_analytic(leptons, events.Jet, events.MET, btag=events.Jet.btag)
        >>> print(ak.min(ttbar.m_tt) > 345)
        True
    """
    return _call(analytic(**options), lepton, jets, met, btag, units)
