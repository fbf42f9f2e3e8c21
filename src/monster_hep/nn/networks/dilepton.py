"""The network of ttbar with two leptons.

Its frame has the harder lepton along x, the softer at py > 0 and their mean eta positive. Only
the last step looks at the charges, so conjugating them exchanges the two sides exactly.

With a lepton and a b, the W and top masses put a neutrino on an ellipse. Taking both ellipses
as Gaussians gives, for each pairing, how well they explain MET and where on them it points.
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from monster_hep.model.architectures import DileptonArchitecture
from monster_hep.model.signature import DILEPTON, Signature
from monster_hep.nn.assignments import Assignments
from monster_hep.nn.layers import Dense
from monster_hep.nn.networks.features import (
    TIE_BREAK,
    TYPICAL_RESOLUTION,
    Told,
    boosted,
    odds_of,
    squashed,
)
from monster_hep.nn.networks.tops import CONDITION_RANGES, Summary, TopNetwork
from monster_hep.physics.kinematics import TOP_MASS, W_MASS, minkowski

_HALF_W2 = 0.5 * W_MASS**2
_JET_FEATURES, _PAIR_FEATURES, _PAIR_WIDTH = 32, 8, 24
_LEPTON_ROWS = 6


class Inputs(NamedTuple):
    """An event in its frame. Slot 0 of the S = 1 + J stands for "no jet".

    Attributes:
        leptons: Each one's E, px, py and pz, (4, 2, N).
        p4: The same of the jets, (4, S, N).
        met: px and py, (2, N).
        noise: MET's covariance: xx, xy and yy, (3, N).
        centre: Of each lepton's ellipse with each jet: px, py and pz, (3, 2, S, N).
        covariance: Of the same: xx, xy, yy, zx and zy, (5, 2, S, N).
        radius: Of the same, in the lepton's frame, (2, S, N).
    """

    event: Tensor
    jets: Tensor
    shared: Tensor
    real: Tensor
    leptons: Tensor
    p4: Tensor
    met: Tensor
    noise: Tensor
    centre: Tensor
    covariance: Tensor
    radius: Tensor
    shells: Tensor
    further: Tensor


def _ellipses(leptons: Tensor, p4: Tensor, product: Tensor, top2: Tensor) -> list[Tensor]:
    """The ``centre``, ``covariance`` and ``radius``. ``product`` is that of lepton and jet."""
    exists = p4[0].clamp(max=1.0)
    inverse = (product + 500).reciprocal()  # a collinear pair would give one without bounds
    of_lepton = (0.5 * top2 - _HALF_W2 - product).relu() * inverse * exists + 0.3 * (1 - exists)
    ell, b = leptons[1:].unsqueeze(2), p4[1:].unsqueeze(1)
    centre = of_lepton * ell + (_HALF_W2 * inverse) * b
    variance = _HALF_W2 * (of_lepton + 0.7 * (1 - exists))
    (x, y, z), (bx, by, bz) = (variance * inverse * ell).split(1), b.split(1)
    even = variance + 0.02 * (centre[:1].square() + centre[1:2].square())
    parts = (
        even + 2 * x * bx,
        x * by + y * bx,
        even + 2 * y * by,
        z * bx + x * bz,
        z * by + y * bz,
    )
    return [centre, torch.cat(parts), (2 * variance + 1).sqrt()]


def _inputs(event: Tensor, jets: Tensor, told: Told) -> Inputs:
    one, other = event[:_LEPTON_ROWS], event[_LEPTON_ROWS : 2 * _LEPTON_ROWS]
    is_softer = (one[0] < other[0]) | ((one[0] == other[0]) & (one[5] < 0))
    both = torch.stack([torch.where(is_softer, *x) for x in ((other, one), (one, other))], 1)
    lepton_pt, lepton_eta, lepton_phi, _, _, charge = both.unbind()
    met, met_phi, resolution = event[2 * _LEPTON_ROWS :][:3].split(1)
    pt, eta, phi, mass, tag, *_ = jets.split(1)
    real = told.faded(pt)
    tag = tag * real

    turn, mean_eta = lepton_phi[:1], lepton_eta.mean(0, keepdim=True)
    opening, met_angle, angle = lepton_phi - turn, met_phi - turn, phi - turn
    # Leptons that lie back to back pick no side, whatever the rounding of pi says.
    side = opening[1:].sin()
    sign_y = (side * (side.abs() > 1e-5) + TIE_BREAK * met_angle.sin()).sign()
    sign_z = (mean_eta + TIE_BREAK * lepton_eta[:1]).sign()
    along, boost, zero = lepton_eta * sign_z, mean_eta * sign_z, 0 * turn
    cos, sin, eta = angle.cos(), angle.sin() * sign_y, eta * sign_z
    energy, pz = boosted(pt, eta, mass * mass, zero)
    jet = torch.cat((energy, pt * cos, pt * sin, pz)) * pt.sign()
    directions = (along.cosh(), opening.cos(), opening.sin() * sign_y, along.sinh())
    leptons = torch.stack(directions) * lepton_pt
    missing = torch.cat((met_angle.cos(), met_angle.sin() * sign_y)) * met

    has_mass, has_resolution = told.top_mass.sign(), resolution.sign()
    top2 = told.top_mass.square() + TOP_MASS**2 * (1 - has_mass)
    resolution = resolution + TYPICAL_RESOLUTION * (1 - has_resolution)
    stretch = told.stretch(turn, sign_y)
    noise = torch.cat((1 + stretch[0], stretch[1], 1 - stretch[0])) * resolution.square()
    p4 = nn.functional.pad(jet, (0, 0, 1, 0))
    product = minkowski(leptons.unsqueeze(2).unbind(), p4.unbind()).relu()
    centre, covariance, radius = _ellipses(leptons, p4, product, top2)

    counts = torch.cat((real, tag, pt * real)).sum(1)
    activity = counts[2:] + lepton_pt.sum(0) + met
    dilepton = 2 * minkowski(leptons[:, :1].unbind(), leptons[:, 1:].unbind()).relu()
    sizes = torch.cat((lepton_pt, met + 5, resolution, activity, top2, dilepton + 100)).log()
    angles = (opening[1:].cos(), along[:1] - boost, boost)
    shared = torch.cat((sizes, *angles, squashed(missing, 100), counts[:2], has_mass))
    recoil = (jet[1:3] * real).sum(1) + leptons[1:3].sum(1) + missing
    further = (directions[2][1:], has_resolution, *stretch, squashed(recoil, 50))

    # The mass of a lepton and its b ends at sqrt(mt^2 - mW^2).
    share = product[:, 1:] / (0.5 * top2 - _HALF_W2)
    beyond = squashed(share - 1, 0.15)
    with_second = cos * directions[1][1:] + sin * directions[2][1:]
    own = (cos, sin, with_second, eta - boost, tag, (torch.cat((pt, mass.abs())) + 1).log())
    apart = (eta - along.unsqueeze(1)).abs()
    toward_met = squashed(cos * missing[:1] + sin * missing[1:], 60)
    of_leptons = ((share + 0.02).log(), share.clamp(max=2.0), beyond, apart, toward_met)
    per_jet = torch.cat((*own, eta.abs(), *of_leptons))

    unit, signs = 35 + 0.03 * activity, (sign_y, sign_z, zero)
    shells = [
        torch.cat((lepton_pt[i], lepton_eta[i], lepton_phi[i], *signs, unit, unit))
        for i in (slice(0, 1), slice(1, 2))
    ]
    frame = torch.cat((activity, boost.cosh(), (-charge[:1]).relu()))
    parts = (leptons, p4, missing, noise, centre, covariance, radius, torch.cat(shells), frame)
    return Inputs(torch.cat((shared, *further)), per_jet, shared, real[0], *parts)


def _paired(sides: Tensor) -> Tensor:
    """Add the rows of the first lepton's jet to those of the second's, (rows, S, S, N)."""
    return sides[:, 0].unsqueeze(2) + sides[:, 1].unsqueeze(1)


class DileptonNetwork(TopNetwork, name="dilepton"):
    SIGNATURE = replace(DILEPTON, conditions=CONDITION_RANGES)
    SHAPE = DileptonArchitecture
    RECIPE = replace(TopNetwork.RECIPE, epochs=35, learning_rate=0.015, weight_decay=0.02)
    CACHE_EVENTS = 3072
    EVENT_FEATURES = 21 + 35
    # Of each side: the lepton, the neutrino and the b. Then MET, the other jets, and where each
    # side's likeliest b lies from the expected one.
    FIRST_GUESS = (
        (0, 0, 0.5, 0, 0, 0, 0.25, 0, 0, 0),
        (0, 0, 0, 0.5, 0, 0, 0.25, 0, 0, 0),
        (1, 0, 0.5, 0, 1, 0, 0.25, 0, 0, 0),
        (0, 1, 0, 0.5, 0, 1, 0.25, 0, 0, 0),
    )
    TYPICAL_ERRORS = (80.0, 80.0, 110.0, 110.0)
    TAIL = 2.8
    WIDTHS = (2, 3, 5)

    def __init__(self, shape: DileptonArchitecture, signature: Signature) -> None:
        super().__init__(shape, signature, _JET_FEATURES, _PAIR_WIDTH + shape.jet_width)
        self.as_b = Dense(shape.jet_width, 2 * (_PAIR_WIDTH + 1))
        self.no_jet = nn.Parameter(torch.zeros(2 * (_PAIR_WIDTH + 1), 1, 1))
        self.pair_hidden = Dense(_PAIR_FEATURES, _PAIR_WIDTH)
        self.pair_output = Dense(_PAIR_WIDTH, 1)

    def orthogonalised(self) -> list[Tensor]:
        return [*super().orthogonalised(), self.as_b.weight, self.pair_hidden.weight]

    def jet_features(self, event: Tensor, jets: Tensor) -> tuple[Tensor, Tensor]:
        inputs = _inputs(event, jets, self.told(event))
        return inputs.jets, inputs.shared

    def _as_bs(self, hidden: Tensor, rows: slice, offset: Tensor) -> Tensor:
        """Some rows of what the two jets say of each pairing, plus an offset, (rows, S, S, N)."""
        sides = []
        for side in range(2):  # the weights are cut up, which costs the exported graph nothing
            parts = (self.as_b.weight, self.as_b.bias, self.no_jet)
            weight, bias, no_jet = (part[side::2][rows] for part in parts)
            said = torch.addmm((bias + offset / 2).unsqueeze(1), weight, hidden.flatten(1))
            none = (no_jet + offset.reshape(-1, 1, 1) / 2).expand(-1, 1, hidden.shape[2])
            sides.append(torch.cat((none, said.reshape(-1, *hidden.shape[1:])), 1))
        return sides[0].unsqueeze(2) + sides[1].unsqueeze(1)

    def _pairs(self, inputs: Inputs, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each pairing's probability, hidden values, and MET's pull on the neutrinos."""
        missed = inputs.met[:, None, None] - _paired(inputs.centre[:2])
        xx, xy, yy = (_paired(inputs.covariance[:3]) + inputs.noise[:, None, None]).split(1)
        (dx, dy), determinant = missed.split(1), (xx * yy - xy * xy).clamp(min=100.0)
        pull = torch.cat((yy * dx - xy * dy, xx * dy - xy * dx)) / determinant
        chi2 = (pull[:1] * dx + pull[1:] * dy).relu()
        visible = _paired(inputs.leptons.unsqueeze(2) + inputs.p4.unsqueeze(1)).split(1)
        mass2 = minkowski(visible, visible).relu() * 1e-5 + 0.01
        recoil2 = (visible[1] + inputs.met[0]).square() + (visible[2] + inputs.met[1]).square()
        logs = torch.cat((chi2 + 0.3, determinant * 1e-8, mass2, recoil2 * 4e-4 + 0.2)).log()
        further = ((chi2 + 1).reciprocal(), visible[3] / visible[0], squashed(missed, 80))
        features = torch.cat((logs, *further))

        of_jets = self._as_bs(hidden, slice(1, None), self.pair_hidden.bias).flatten(1)
        pairs = torch.addmm(of_jets, self.pair_hidden.weight, features.flatten(1)).relu()
        logit = self._as_bs(hidden, slice(1), self.pair_output.bias)[0]
        logit = logit + (self.pair_output.weight @ pairs).reshape(logit.shape)
        pairs = pairs.reshape(-1, *logit.shape)
        slots = torch.arange(logit.shape[0], device=logit.device)
        distinct = ((slots.unsqueeze(1) != slots) | (slots == 0)).to(logit.dtype).unsqueeze(2)
        exists = nn.functional.pad(inputs.p4[0, 1:].sign(), (0, 0, 1, 0), value=1.0)
        odds = odds_of(logit.clamp(min=-40.0)) * distinct * (exists.unsqueeze(1) * exists)
        return odds / odds.flatten(0, 1).sum(0), pairs, pull

    def summarise(self, event: Tensor, jets: Tensor) -> tuple[Summary, Assignments]:
        inputs = _inputs(event, jets, self.told(event))
        hidden = self.jet_layers(inputs.jets, inputs.shared, jets, inputs.real)
        chance, pairs, pull = self._pairs(inputs, hidden)
        by_charge = torch.where(inputs.further[2] > 0, chance.transpose(0, 1), chance)
        slots = torch.arange(chance.shape[0], device=chance.device).unsqueeze(0) - 1
        if self.signature.roles:  # labels alone teach the odds, so that they stay calibrated
            chance = chance.detach()

        # Squaring the probabilities leans toward the likeliest jets.
        weighted = torch.cat((chance[None], chance[None].square(), chance * pull))
        shares, sharp, x, y = torch.stack((weighted.sum(2), weighted.sum(1)), 1).unbind()
        sureness = sharp[:1].sum(1)
        xx, xy, yy, zx, zy = inputs.covariance.unbind()
        pulled = torch.stack((xx * x + xy * y, xy * x + yy * y, zx * x + zy * y))
        neutrinos = (shares * inputs.centre + pulled).sum(2).transpose(0, 1)
        rest = nn.functional.pad(inputs.real, (0, 0, 1, 0)) * (1 - shares.sum(0))
        weights = torch.cat((shares, rest[None], sharp / sureness - shares))
        sums = (weights.unsqueeze(1) * inputs.p4).sum(2)
        radius = (shares * inputs.radius).sum(1)
        of_b = (shares[:, None, 1:] * hidden.unflatten(0, (2, -1))).sum(2).flatten(0, 1)
        pooled = torch.cat(((pairs * chance).flatten(1, 2).sum(1), of_b))
        of_jets = torch.cat((shares[:, 0], sureness, radius.log()))
        summary = self._summary(inputs, neutrinos, sums, radius, of_jets, pooled)
        return summary, Assignments(by_charge, slots)

    @staticmethod
    def _summary(
        inputs: Inputs,
        neutrinos: Tensor,
        sums: Tensor,
        radius: Tensor,
        of_jets: Tensor,
        pooled: Tensor,
    ) -> Summary:
        leptons, cosh = inputs.leptons.transpose(0, 1), inputs.further[1:2]
        sinh = (cosh * cosh - 1).relu().sqrt()
        met = torch.cat((inputs.met, inputs.met.square().sum(0).sqrt() * sinh))
        guides = torch.cat((leptons[:, 1:], neutrinos, sums[:2, 1:], met[None], sums[2:, 1:]))
        massless = (neutrinos.square().sum(1, keepdim=True) + 1).sqrt()
        vectors = torch.cat((torch.cat((massless, neutrinos), 1), sums))
        energy, px, py, pz = vectors.unbind(1)
        seen = squashed(torch.cat((px, py, cosh * pz - sinh * energy)), 120)
        sides = leptons + vectors[:2] + sums[:2]
        tops = torch.cat((sides, sides.sum(0, keepdim=True))).unbind(1)
        of_tops = torch.cat((minkowski(tops, tops).relu(), tops[1].square() + tops[2].square()))
        features = (inputs.event, of_jets, seen, (of_tops + 400).log(), tops[3] / tops[0])
        rings = torch.stack((0 * radius, radius, radius), 1).flatten(0, 1)
        spread = torch.cat((rings, guides[-2:].flatten(0, 1)))
        return Summary(torch.cat(features), pooled, guides, spread, inputs.shells, inputs.further)
