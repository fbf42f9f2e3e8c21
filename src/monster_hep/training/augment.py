"""Other detectors, made from the simulated one afresh in every epoch."""

import math

import torch
from torch import Tensor

from monster_hep.events.cleaning import passes_jet_cuts
from monster_hep.events.padding import NO_JET
from monster_hep.model.info import JetCuts
from monster_hep.model.recipe import Recipe
from monster_hep.model.signature import CONDITIONS, VECTOR
from monster_hep.nn.base import Examples
from monster_hep.training.top_mass import Telling

_USUAL_RESOLUTIONS = (12.0, 50.0)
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


def _activity(examples: Examples) -> Tensor:
    return examples.named_slots()["pt"].sum(0) + examples.named_event()["lepton_pt"]


def met_resolution(examples: Examples) -> float:
    """Return the RMS, per component, of MET minus the true neutrino."""
    return float(_met_residual(examples).square().mean().sqrt())


class Augmenter:
    """Varies the detector of each event.

    Args:
        sample: The training events. Their ``top_mass`` row holds the true one.
        recipe: Says what to vary.
        cuts: The model's jet cuts.
        generator: The source of randomness, on the events' device.
    """

    def __init__(
        self, sample: Examples, recipe: Recipe, cuts: JetCuts, generator: torch.Generator
    ) -> None:
        self.recipe, self.cuts, self.generator = recipe, cuts, generator
        self.resolution, self.conditions = met_resolution(sample), sample.signature.conditions
        if "met_covariance" in self.conditions:
            self.activity = _activity(sample).median()
            self.stated_each = bool(sample.named_event()["met_resolution"].diff().any())
        if "top_mass" in self.conditions:
            self.telling = Telling.of(sample.named_event()["top_mass"], self.conditions["top_mass"])

    def as_told(self, examples: Examples) -> Examples:
        """Return copies of the events, some of which are not told their top mass."""
        examples = examples.map(Tensor.clone)
        if "top_mass" in self.conditions:
            mass = examples.named_event()["top_mass"]
            mass.copy_(self.telling(mass, self._uniform(mass), self._uniform(mass)))
        return examples

    def __call__(self, examples: Examples, *, jets: bool = True) -> Examples:
        """Return varied copies of the events; with ``jets`` false, only MET is varied."""
        examples = self.as_told(examples)
        event = examples.named_event()
        if not (self.recipe.vary_met or self.recipe.harden):
            return examples
        vary = (
            self._vary_covariance if "met_covariance" in self.conditions else self._vary_resolution
        )
        residual = vary(_met_residual(examples), examples)
        if self.recipe.harden and jets:
            residual = residual + self._vary_jets(examples)
        met_x, met_y = _invisible(examples) + residual
        event["met_pt"].copy_(met_x.hypot(met_y))
        event["met_phi"].copy_(met_y.atan2(met_x))
        return examples

    def _uniform(self, like: Tensor, low: float = 0.0, high: float = 1.0) -> Tensor:
        return like.new_empty(like.shape).uniform_(low, high, generator=self.generator)

    def _normal(self, like: Tensor) -> Tensor:
        return like.new_empty(like.shape).normal_(generator=self.generator)

    def _log_uniform(self, like: Tensor, ends: tuple[float, float]) -> Tensor:
        return self._uniform(like, math.log(ends[0]) - 0.05, math.log(ends[1]) + 0.05).exp()

    def _resized(self, residual: Tensor, own: Tensor, target: Tensor) -> Tensor:
        smearing = (target * target - own * own).relu().sqrt()
        return residual * (target / own).clamp(max=1) + smearing * self._normal(residual)

    def _vary_resolution(self, residual: Tensor, examples: Examples) -> Tensor:
        """Return another residual, and tell the events its resolution, or withhold it."""
        stated = examples.named_event()["met_resolution"]
        own = torch.where(stated > 0, stated, self.resolution)
        told = self._uniform(own) < 0.7
        anywhere = self._log_uniform(own, _USUAL_RESOLUTIONS)
        target = torch.where(told & (self._uniform(own) < 0.65), anywhere, own)
        if self.recipe.harden:
            target = torch.where(told, target, self._uniform(own, *_UNTOLD_RESOLUTIONS))
        stated.copy_(target * told)
        return self._resized(residual, own, target)

    def _vary_covariance(self, residual: Tensor, examples: Examples) -> Tensor:
        """The same over a wider range, with the residual stretched along some direction."""
        event = examples.named_event()
        stated, x, xy = (event[row] for row in ("met_resolution", *CONDITIONS["met_covariance"]))
        own = torch.where(stated > 0, stated, self.resolution)
        chance = self._uniform(own)
        told, changed = chance < 0.6, chance < 0.3
        # A user may state one resolution for a whole sample, or each event's, which grows with HT.
        busy = (_activity(examples) / self.activity).sqrt().clamp(min=0.5)
        own = own if self.stated_each else torch.where(changed, own * busy, own)
        ranges = (_USUAL_RESOLUTIONS, self.conditions["met_covariance"])
        usual, anywhere = (self._log_uniform(own, ends) for ends in ranges)
        target = torch.where(chance < 0.15, anywhere, torch.where(changed, usual, own))
        if self.recipe.harden:
            target = torch.where(chance > 0.94, self._uniform(own, *_UNTOLD_RESOLUTIONS), target)
        stretch = self._uniform(own, -0.9, 0.9).relu() * changed
        angle = self._uniform(own, 0, math.pi)
        cos, sin = angle.cos(), angle.sin()
        along = torch.stack(
            (cos * residual[0] + sin * residual[1], cos * residual[1] - sin * residual[0])
        )
        widths = target * torch.stack((1 + stretch, 1 - stretch)).sqrt()
        # A neutrino beyond the true one is part of the residual, and no detector shrinks it.
        if "on_shell" in examples.signature.flags:
            widths = torch.where(examples.label[-1] == 0, widths.maximum(own), widths)
        first, second = self._resized(along, own, widths)
        stated.copy_(target * told)
        x.copy_(torch.where(changed, stretch * (2 * angle).cos(), x * told))
        xy.copy_(torch.where(changed, stretch * (2 * angle).sin(), xy * told))
        return torch.stack((cos * first - sin * second, sin * first + cos * second))

    def _vary_jets(self, examples: Examples) -> Tensor:
        """Change the jets in place, and return the change in MET that balances them."""
        jets, event, label = examples.named_slots(), examples.named_event(), examples.label
        label = label[: len(label) - len(examples.signature.flags)]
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
