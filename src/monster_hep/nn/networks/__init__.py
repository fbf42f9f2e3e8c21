"""One module for each network. Only here are rows known by their position."""

from monster_hep.nn.networks import default, dilepton, lepton_jets, paper, ttbar

__all__ = ["default", "dilepton", "lepton_jets", "paper", "ttbar"]
