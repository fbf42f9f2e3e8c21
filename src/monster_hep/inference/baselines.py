"""The classical methods that answer the same question as a network."""

from monster_hep.inference import top_solvers
from monster_hep.inference.classical import WMassSolver
from monster_hep.inference.method import Method
from monster_hep.model.signature import DILEPTON, LEPTON_JETS, Signature

BASELINE = "W-mass baseline"
CHI_SQUARE, PSEUDO_TOP = "Chi-square", "Pseudo-top"
WEIGHTING, ANALYTIC = "Neutrino weighting", "Analytic"
LABELS = (BASELINE, CHI_SQUARE, PSEUDO_TOP, WEIGHTING, ANALYTIC)


def baselines_for(signature: Signature, top_mass: float | None = None) -> dict[str, Method]:
    """All of them, by label; the usual one first."""
    if signature.final_state == WMassSolver.signature.final_state:
        return {BASELINE: WMassSolver()}
    if signature.final_state == LEPTON_JETS.final_state:
        return {CHI_SQUARE: top_solvers.chi_square(), PSEUDO_TOP: top_solvers.pseudo_tops()}
    if signature.final_state == DILEPTON.final_state:
        told = {"top_mass": top_mass} if top_mass else {}
        return {WEIGHTING: top_solvers.weighting(**told), ANALYTIC: top_solvers.analytic(**told)}
    return {}
