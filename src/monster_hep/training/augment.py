"""Other detectors, made from the simulated one afresh in every epoch."""

import math

import torch
from torch import Tensor

from monster_hep.events.cleaning import passes_jet_cuts
from monster_hep.events.padding import NO_JET
from monster_hep.model.info import JetCuts
from monster_hep.model.signature import VECTOR
from monster_hep.nn.base import Examples

_TOLD_RESOLUTIONS = (12.0, 50.0)
"""For a network that states no range of its own."""
_UNTOLD_RESOLUTIONS = (19.0, 33.0)
"""Those of ordinary LHC detectors, in GeV."""


def _transverse(pt: Tensor, phi: Tensor) -> Tensor:
    return torch.stack((phi.cos(), phi.sin())) * pt


def _invisible(examples: Examples) -> Tensor:
    """The (px, py) of all the true neutrinos."""
    truth, signature = examples.named_truth(), examples.signature
    prefixes = [signature.vectors[name] for name in signature.named("vector")]
    return torch.stack([_transverse(truth[f"{p}pt"], truth[f"{p}phi"]) for p in prefixes]).sum(0)


def _met_residual(examples: Examples) -> Tensor:
    event = examples.named_event()
    return _transverse(event["met_pt"], event["met_phi"]) - _invisible(examples)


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
        examples = examples.map(Tensor.clone)
        event, residual = examples.named_event(), _met_residual(examples)
        ends = examples.signature.conditions.get("met_resolution", _TOLD_RESOLUTIONS)
        residual = self._vary_resolution(residual, event["met_resolution"], ends)
        if self.harden:
            residual = residual + self._vary_jets(examples)
        met_x, met_y = _invisible(examples) + residual
        event["met_pt"].copy_(met_x.hypot(met_y))
        event["met_phi"].copy_(met_y.atan2(met_x))
        return examples

    def _uniform(self, like: Tensor, low: float = 0.0, high: float = 1.0) -> Tensor:
        return like.new_empty(like.shape).uniform_(low, high, generator=self.generator)

    def _normal(self, like: Tensor) -> Tensor:
        return like.new_empty(like.shape).normal_(generator=self.generator)

    def _vary_resolution(
        self, residual: Tensor, stated: Tensor, ends: tuple[float, float]
    ) -> Tensor:
        """Return another residual, and put what the network is told of it in ``stated``."""
        own = torch.where(stated > 0, stated, self.resolution)
        told = self._uniform(own) < 0.7
        low, high = (math.log(end) for end in ends)
        anywhere = self._uniform(own, low - 0.05, high + 0.05).exp()
        target = torch.where(told & (self._uniform(own) < 0.65), anywhere, own)
        if self.harden:
            target = torch.where(told, target, self._uniform(own, *_UNTOLD_RESOLUTIONS))
        smearing = (target * target - own * own).relu().sqrt()
        stated.copy_(target * told)
        return residual * (target / own).clamp(max=1) + smearing * self._normal(residual)

    def _vary_jets(self, examples: Examples) -> Tensor:
        """Change the jets in place, and return the change in MET that balances them."""
        jets, event, label = examples.named_slots(), examples.named_event(), examples.label
        pt, phi, mass, tag = jets["pt"], jets["phi"], jets["mass"], jets["btag"]
        per_event, had_jet = examples.weight, pt > 0

        def sometimes(share: float, values: Tensor) -> Tensor:
            return values * (self._uniform(per_event) < share)

        change = sometimes(0.3, 0.04 * self._normal(per_event))
        change = change + sometimes(0.2, self._uniform(per_event, 0, 0.1)) * self._normal(pt)
        recoil = -_transverse(pt * change, phi).sum(1)
        pt *= 1 + change
        mass *= 1 + change

        lost = self._uniform(pt) < sometimes(0.2, self._uniform(per_event, 0, 0.5))
        faked = self._uniform(pt) < sometimes(0.2, self._uniform(per_event, 0, 0.1))
        tag.copy_(torch.where(tag > 0, ~lost, faked))

        # Pile-up jets take the last slots where they are free, and leave MET alone.
        for slot, rate in ((-1, 0.15), (-2, 0.05)):
            soft_pt = self.cuts.jet_min_pt - 8 * self._uniform(per_event, 1e-4).log()
            soft_eta = self._uniform(per_event, -self.cuts.jet_max_eta, self.cuts.jet_max_eta)
            soft_phi = self._uniform(per_event, -math.pi, math.pi)
            soft_mass = soft_pt * self._uniform(per_event, 0.08, 0.25)
            soft = sometimes(rate, torch.stack((soft_pt, soft_eta, soft_phi, soft_mass)))
            for name, values in zip(VECTOR, soft, strict=True):
                jets[name][slot] = torch.where(had_jet[slot], jets[name][slot], values)

        threshold = self.cuts.jet_min_pt + sometimes(0.2, self._uniform(per_event, 0, 20))
        leptons = [(event[f"{p}eta"], event[f"{p}phi"]) for p in examples.signature.lepton_prefixes]
        kept = passes_jet_cuts(jets, leptons, self.cuts) & (pt > threshold)
        label.masked_fill_((label >= 0) & ~kept.gather(0, label.clamp(min=0)), NO_JET)
        examples.slots.mul_(kept)
        return recoil
