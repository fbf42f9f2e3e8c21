"""The reconstructors of the whole ttbar event."""

from monster_hep.inference.reconstructor import NeutrinoReconstructor
from monster_hep.model.signature import DILEPTON, LEPTON_JETS


class LeptonJetsReconstructor(NeutrinoReconstructor):
    """Reconstructs ttbar with one lepton: the neutrino, both tops and every jet's role.

    Its options, and the arguments of a call, ``flat`` and ``posterior``, are those of
    ``NeutrinoReconstructor``. Its own estimators are "unconstrained", "on_shell" and "unfolding".

    A call returns, for each event, None or these fields:

    - ``neutrino``, ``leptonic_top`` and ``hadronic_top``, which add to the lepton. The tops are
      estimates at parton level, and not sums of jets.
    - ``m_tt``, and ``m_tt_error``, within which the true one lies with 68% probability.
    - ``b_lep_index``, ``b_had_index``, ``q1_index`` and ``q2_index``, into the jets as passed, or
      None for a jet that is missing. ``q1`` is the harder.
    - ``prob``, the probability that all four are filled and right.

    Examples:
        >>> import awkward as ak
        >>> import monster_hep as mh
        >>> events = mh.sample_events()
        >>> reco, jets = LeptonJetsReconstructor(), events.Jet
        >>> ttbar = reco(events.Muon, jets, events.MET, btag=jets.btag, top_mass=173)
        >>> b_had = jets[ak.singletons(ttbar.b_had_index)][ttbar.prob > 0.8]
        >>> print(ak.mean(b_had.origin == 2) > 0.9)
        True
    """

    _SHIPPED, _FINAL_STATE = "lepton_jets", LEPTON_JETS.final_state


class DileptonReconstructor(NeutrinoReconstructor):
    """Reconstructs ttbar with two leptons: both neutrinos, both tops and their b jets.

    Its options, and the arguments of a call, ``flat`` and ``posterior``, are those of
    ``NeutrinoReconstructor``, but each event has a list of two leptons, in any order, with a
    ``charge`` or a ``pdgId``. Its own estimators are "unconstrained", "on_shell" and "unfolding".

    A call returns None for an event without two opposite charges, and otherwise these fields:

    - ``neutrino`` and ``top``, of the positive lepton; ``antineutrino`` and ``antitop``.
    - ``m_tt``, and ``m_tt_error``, within which the true one lies with 68% probability.
    - ``b_index`` and ``bbar_index``, into the jets as passed, or None for a jet that is missing.
    - ``prob``, the probability that both are filled and right.

    Examples:
        >>> import awkward as ak
        >>> import monster_hep as mh
        >>> events = mh.sample_events("dilepton")
        >>> leptons, jets = ak.concatenate([events.Electron, events.Muon], axis=1), events.Jet
        >>> ttbar = DileptonReconstructor()(leptons, jets, events.MET, btag=jets.btag, top_mass=173)
        >>> print(ak.count(ttbar.m_tt) == len(events))
        True
    """

    _SHIPPED, _FINAL_STATE = "dilepton", DILEPTON.final_state
