"""Other detectors, made from the simulated one afresh in every epoch."""

import math

import torch
from torch import Tensor

from monster_hep.batch import MET_RESOLUTION_RANGE
from monster_hep.cleaning import JetCuts, passes_jet_cuts
from monster_hep.nn.base import NO_B_JET, Examples
from monster_hep.nn.coordinates import cartesian

_UNTOLD_RESOLUTIONS = (19.0, 33.0)
"""Those of ordinary LHC detectors, in GeV."""


def _met_residual(examples: Examples) -> Tensor:
    met, phi = examples.event[5:7].unbind()
    return met * torch.stack((phi.cos(), phi.sin())) - cartesian(examples.truth)[:2]


def met_resolution(examples: Examples) -> float:
    """Return the RMS, per component, of MET minus the true neutrino."""
    return float(_met_residual(examples).square().mean().sqrt())


class Augmenter:
    """Varies the detector of each event.

    Args:
        resolution: The sample's own MET resolution, for events that do not state theirs.
        harden: Whether to vary more than the MET resolution that the network is told.
        cuts: The model's jet cuts.
        generator: The source of randomness, on the events' device.
    """

    def __init__(
        self, resolution: float, harden: bool, cuts: JetCuts, generator: torch.Generator
    ) -> None:
        self.resolution, self.harden = resolution, harden
        self.cuts, self.generator = cuts, generator

    def __call__(self, examples: Examples) -> Examples:
        """Return varied copies of the events."""
        event, residual = examples.event.clone(), _met_residual(examples)
        residual, event[7] = self._vary_resolution(residual, event[7])
        if self.harden:
            examples, recoil = self._vary_jets(examples)
            residual = residual + recoil
        met_x, met_y = cartesian(examples.truth)[:2] + residual
        event[5], event[6] = met_x.hypot(met_y), met_y.atan2(met_x)
        return examples._replace(event=event)

    def _uniform(self, like: Tensor, low: float = 0.0, high: float = 1.0) -> Tensor:
        return like.new_empty(like.shape).uniform_(low, high, generator=self.generator)

    def _normal(self, like: Tensor) -> Tensor:
        return like.new_empty(like.shape).normal_(generator=self.generator)

    def _vary_resolution(self, residual: Tensor, stated: Tensor) -> tuple[Tensor, Tensor]:
        own = torch.where(stated > 0, stated, self.resolution)
        told = self._uniform(own) < 0.7
        low, high = (math.log(end) for end in MET_RESOLUTION_RANGE)
        anywhere = self._uniform(own, low - 0.05, high + 0.05).exp()
        target = torch.where(told & (self._uniform(own) < 0.65), anywhere, own)
        if self.harden:
            target = torch.where(told, target, self._uniform(own, *_UNTOLD_RESOLUTIONS))
        smearing = (target * target - own * own).relu().sqrt()
        return residual * (target / own).clamp(max=1) + smearing * self._normal(
            residual
        ), target * told

    def _vary_jets(self, examples: Examples) -> tuple[Examples, Tensor]:
        """Return the events with other jets, and the change in MET that balances them."""
        jets, label = examples.jets.clone(), examples.label
        pt, _, phi, mass, tag = jets[:5]
        per_event, had_jet = examples.weight, pt > 0

        def sometimes(share: float, values: Tensor) -> Tensor:
            return values * (self._uniform(per_event) < share)

        change = sometimes(0.3, 0.04 * self._normal(per_event))
        change = change + sometimes(0.2, self._uniform(per_event, 0, 0.1)) * self._normal(pt)
        recoil = -(pt * change * torch.stack((phi.cos(), phi.sin()))).sum(1)
        pt *= 1 + change
        mass *= 1 + change

        lost = self._uniform(pt) < sometimes(0.2, self._uniform(per_event, 0, 0.5))
        faked = self._uniform(pt) < sometimes(0.2, self._uniform(per_event, 0, 0.1))
        tag.copy_(torch.where(tag > 0, ~lost, faked))

        # Pile-up jets take the last slots where they are free, and leave MET alone.
        for slot, rate in ((-1, 0.15), (-2, 0.05)):
            soft_pt = self.cuts.min_pt - 8 * self._uniform(per_event, 1e-4).log()
            soft_eta = self._uniform(per_event, -self.cuts.max_eta, self.cuts.max_eta)
            soft_phi = self._uniform(per_event, -math.pi, math.pi)
            soft_mass = soft_pt * self._uniform(per_event, 0.08, 0.25)
            soft = sometimes(rate, torch.stack((soft_pt, soft_eta, soft_phi, soft_mass)))
            jets[:4, slot] = torch.where(had_jet[slot], jets[:4, slot], soft)

        threshold = self.cuts.min_pt + sometimes(0.2, self._uniform(per_event, 0, 20))
        kept = passes_jet_cuts(jets, examples.event[1], examples.event[2], self.cuts) & (
            pt > threshold
        )
        b_is_gone = (label >= 0) & ~kept.gather(0, label.clamp(min=0).unsqueeze(0))[0]
        label = torch.where(b_is_gone, NO_B_JET, label)
        return examples._replace(jets=jets * kept, label=label), recoil
