"""The network of ttbar with one lepton.

An assignment's odds are those of its leptonic b times those of its hadronic top, and zero if they
share a jet. A whole hadronic top is scored by layers that see its three jets together; one that
lacks a jet, by those of its pair or its single jet.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from monster_hep.events.cleaning import MAX_JETS
from monster_hep.events.padding import NO_JET
from monster_hep.model.architectures import TopArchitecture
from monster_hep.model.signature import LEPTON_JETS, Signature
from monster_hep.nn.assignments import Assignments, ProductAssignments
from monster_hep.nn.layers import Dense
from monster_hep.nn.networks import features
from monster_hep.nn.networks.features import PAIRS, odds_of, peak, squashed
from monster_hep.nn.networks.tops import CONDITION_RANGES, Summary, TopNetwork
from monster_hep.physics.kinematics import TOP_MASS, W_MASS, minkowski

# Like the pairs, they are ordered by their last slot.
_TRIPLES = sorted(
    (
        (b, *pair, place)
        for place, pair in enumerate(PAIRS)
        for b in range(MAX_JETS)
        if b not in pair
    ),
    key=lambda triple: max(triple[:3]),
)
_AS_Q, _AS_B, _AS_W = 4, 3, 3
"""What a jet tells its pairs and its triples, and a pair its triples."""
_PAIR_WIDTH, _TRIPLE_WIDTH = 20, 28
_SCORES = 4


def _at(places: Tensor, *rows: Tensor) -> list[Tensor]:
    return [each.index_select(1, places) for each in rows]


def _log_mass2(p4: Sequence[Tensor], unit: float) -> Tensor:
    return torch.log(minkowski(p4, p4).relu() * unit**-2 + 0.02)


def _log_pt2(p4: Sequence[Tensor]) -> Tensor:
    return ((p4[1] * p4[1] + p4[2] * p4[2]) * 1e-4 + 0.05).log()


def _applied(first: Dense, second: Dense, *inputs: Tensor) -> Tensor:
    rows = torch.cat(inputs)
    return torch.reshape(second(first(rows.flatten(1)).relu()), (-1, *rows.shape[1:]))


class LeptonJetsNetwork(TopNetwork, name="lepton_jets"):
    SIGNATURE = replace(LEPTON_JETS, conditions=CONDITION_RANGES)
    RECIPE = replace(TopNetwork.RECIPE, epochs=55)
    CACHE_EVENTS = 1024
    EVENT_FEATURES = features.EVENT_FEATURES + features.TOLD_EVENT_FEATURES + 34
    # The lepton; the centre and half the distance of the W-mass solutions; MET; the leptonic b,
    # the hadronic b and the W's jets; the rest; where each top's likeliest jets lie from those.
    FIRST_GUESS = (
        (0, 0.5, 0, 0.4, 0, 0, 0, 0, 0, 0),
        (1, 0.5, 0, 0.4, 1, 0, 0, 0, 0, 0),
        (0, 0, 0, 0, 0, 1, 1, 0, 0, 0),
    )
    TYPICAL_ERRORS = (52.0, 75.0, 80.0)
    WIDTHS = (3, 4, 5, 6)

    pairs: Tensor
    triples: Tensor

    def __init__(self, shape: TopArchitecture, signature: Signature) -> None:
        inputs = features.JET_FEATURES + features.TOLD_JET_FEATURES
        super().__init__(shape, signature, inputs, shape.jet_width)
        self.w_scores = features.WScores()
        self.jet_output = Dense(shape.jet_width, _SCORES + 3 + _AS_Q + _AS_B)
        self.pair_hidden = Dense(5 + 2 * _AS_Q, _PAIR_WIDTH)
        self.pair_output = Dense(_PAIR_WIDTH, 4 + _AS_W)
        self.triple_hidden = Dense(7 + _AS_B + _AS_W, _TRIPLE_WIDTH)
        self.triple_output = Dense(_TRIPLE_WIDTH, 1)
        self.register_buffer("pairs", torch.tensor(PAIRS).T, persistent=False)
        self.register_buffer("triples", torch.tensor(_TRIPLES).T, persistent=False)

    def orthogonalised(self) -> list[Tensor]:
        layers = (self.pair_hidden, self.triple_hidden)
        return [*super().orthogonalised(), *(layer.weight for layer in layers)]

    def jet_features(self, event: Tensor, jets: Tensor) -> tuple[Tensor, Tensor]:
        inputs = features.features(event, jets, self.w_scores, self.told(event))
        return inputs.jets, inputs.shared

    def _hadronic(
        self, event: Tensor, inputs: features.Features, outputs: Tensor, real: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return each hadronic top's slots (3, T) and odds (T, N), and the whole ones' masses."""
        count = real.shape[0]
        pair_count = count * (count - 1) // 2
        k, m = self.pairs[:, :pair_count].unbind()
        b, q1, q2, of_pair = self.triples[:, : pair_count * (count - 2)].unbind()
        scores, scales, as_q, as_b = outputs.split([_SCORES, 3, _AS_Q, _AS_B])
        leptonic, is_b, is_q, alone = (scores + (real - 1) * 100).split(1)
        # A jet's energy is corrected in one way as a quark of the W, and in another as a b.
        of_quark, of_b, own_mass = (0.15 * scales).clamp(-1.0, 1.0).split(1)
        quark, bottom = (inputs.p4 * of_quark.exp()).split(1), inputs.p4 * of_b.exp()

        jet = (*quark, quark[3] / (quark[0] + 1), is_b, is_q, as_q)
        (*p1, v1, b1, s1, e1), (*p2, v2, b2, s2, e2) = _at(k, *jet), _at(m, *jet)
        w = [x + y for x, y in zip(p1, p2, strict=True)]
        w_mass, opening = _log_mass2(w, W_MASS), squashed(p1[1] * p2[1] + p1[2] * p2[2], 2500)
        of_w = (w_mass, 0.05 * peak(w_mass, 0.22), 0.5 * _log_pt2(w), opening, (v1 - v2).abs())
        paired = _applied(self.pair_hidden, self.pair_output, *of_w, e1, e2)
        *paired, as_w = paired.split([1] * 4 + [_AS_W])
        as_quarks = s1 + s2
        partial = (paired[0] + as_quarks, paired[1] + b1 + s2, paired[2] + b2 + s1)

        # Each hadronic b meets the leptonic top that the other jets make; its mass may be given.
        weight, frame, told = odds_of(leptonic), inputs.frame, self.told(event).top_mass
        others = 1 - torch.eye(count, device=real.device, dtype=real.dtype)
        sums = others @ (torch.cat((bottom, own_mass)) * weight) / (others @ weight + 1)
        energy, px, py, pz, own_mass = sums.split(1)
        reference = torch.where(told > 0, 2 * (told / TOP_MASS + 1e-6).log(), 2 * own_mass)
        other_top = (
            px + frame.met_x + event[:1],
            py + frame.met_y,
            pz / (energy + event[:1] + 100),
        )
        *third, x, y, speed, third_score, reference, third_says = _at(
            b, *bottom.split(1), *other_top, is_b, reference, as_b
        )
        as_w = torch.cat((3 * w_mass, as_w))
        *pair, pair_score, pair_says = _at(of_pair, *w, paired[3] + as_quarks, as_w)
        energy, px, py, pz = (one + other for one, other in zip(pair, third, strict=True))
        pt2, recoil2 = px * px + py * py, (px + x) * (px + x) + (py + y) * (py + y)
        mass2 = (energy * energy - pz * pz - pt2).clamp(min=600.0)
        top_mass = (mass2 * TOP_MASS**-2).log()
        excess, helicity = 3 * (top_mass - reference), 6 * minkowski(third, _at(q1, *quark)) / mass2
        of_top = [excess, peak(excess, 0.6), 2 * pt2 / (pt2 + 3e4), 3 * recoil2 / (recoil2 + 2500)]
        of_top += [helicity, pz / (energy + 1) - speed]
        whole = _applied(self.triple_hidden, self.triple_output, *of_top, third_says, pair_says)

        logits = (0 * alone[:, :1], is_b, is_q + alone, *partial, whole + pair_score + third_score)
        slots = torch.arange(count, device=real.device)
        none, nowhere = slots * 0 + NO_JET, k * 0 + NO_JET
        table = (
            torch.cat((none[:1], slots, none, nowhere, k, m, b)),
            torch.cat((none[:1], none, slots, k, m, k, q1)),
            torch.cat((none[:1], none, none, m, nowhere, nowhere, q2)),
        )
        return (
            torch.stack(table),
            odds_of(torch.cat(logits, 1)[0]),
            torch.cat((top_mass, pair_says[:1])),
        )

    def summarise(self, event: Tensor, jets: Tensor) -> tuple[Summary, Assignments]:
        jets = nn.functional.pad(jets, (0, 0, 0, torch.sym_max(3 - jets.shape[1], 0)))
        inputs, real = (
            features.features(event, jets, self.w_scores, self.told(event)),
            jets[0].sign(),
        )
        hidden = self.jet_layers(inputs.jets, inputs.shared, jets, inputs.real).flatten(1)
        outputs = self.jet_output(hidden).reshape(-1, *real.shape)
        table, hadronic, masses = self._hadronic(event, inputs, outputs, real)
        leptonic = nn.functional.pad(odds_of(outputs[0]) * real, (0, 0, 1, 0), value=1.0)

        slots = torch.arange(real.shape[0], device=real.device).reshape(-1, 1, 1)
        as_b, q1, q2 = (table == slots).to(real.dtype).unbind(1)
        as_q = q1 + q2
        free = nn.functional.pad(1 - as_b - as_q, (0, 0, 1, 0), value=1.0)
        hadronic = hadronic / ((free @ hadronic) * leptonic).sum(0)
        assignments = ProductAssignments(leptonic, hadronic, free, table)
        if self.signature.roles:  # labels alone teach the odds, so that they stay calibrated
            leptonic, hadronic = leptonic.detach(), hadronic.detach()
        of_lepton, of_top = ((free @ hadronic) * leptonic)[1:], (free.T @ leptonic) * hadronic
        b_had, quarks = as_b @ of_top, as_q @ of_top
        shares = torch.stack(
            (of_lepton, b_had, quarks, inputs.real * (1 - of_lepton - b_had - quarks))
        )

        # Squaring the probabilities leans toward the likeliest jets.
        sharp_lepton, sharp_top = of_lepton.square(), of_top.square()
        sureness = torch.stack((sharp_lepton.sum(0), sharp_top.sum(0))) + 1e-4
        sharp = torch.stack((sharp_lepton, (as_b + as_q) @ sharp_top)) / sureness.unsqueeze(1)
        leaning = sharp - torch.stack((of_lepton, b_had + quarks))
        sums = (torch.cat((shares, leaning)).unsqueeze(1) * inputs.p4).sum(2)
        pooled = shares.unsqueeze(1) * hidden.reshape(4, -1, *real.shape)
        whole = of_top[-masses.shape[1] :]
        complete = whole.sum(0, keepdim=True)
        of_jets = (shares.sum(1), sureness, complete, (masses * whole).sum(1) / (complete + 0.02))
        return self._summary(event, inputs, sums, torch.cat(of_jets), pooled.sum(2)), assignments

    def _summary(
        self,
        event: Tensor,
        inputs: features.Features,
        sums: Tensor,
        of_jets: Tensor,
        pooled: Tensor,
    ) -> Summary:
        frame, shell = inputs.frame, inputs.wide_shell()
        pt, zero, met = event[:1], 0 * event[:1], frame.gap + frame.met_x
        nu_x, nu_y = frame.shrink * frame.met_x, frame.shrink * frame.met_y
        leptonic = (
            pt,
            pt,
            zero,
            zero,
            frame.k + nu_x,
            nu_x,
            nu_y,
            zero,
            zero,
            zero,
            zero,
            frame.root,
        )
        leptonic_side = torch.cat((*leptonic, met, frame.met_x, frame.met_y, zero))
        guides = torch.cat((leptonic_side.unflatten(0, (4, 4)), sums))
        one, other = guides[0] + guides[1] + guides[4], guides[5] + guides[6]
        tops = torch.stack((one, other, one + other), 1).unbind()
        of_tops = (_log_mass2(tops, TOP_MASS), _log_pt2(tops), (tops[3] / (tops[0] + 1))[2:])
        described = (inputs.event, of_jets, squashed(sums[:, 1:], 150).flatten(0, 1), *of_tops)
        growth = event[1].abs().exp()
        cosh, sinh = 0.5 * (growth + 1 / growth), 0.5 * (growth - 1 / growth)
        energy, px, py, pz = guides.unbind(1)
        guides = torch.stack((px, py, cosh * pz + sinh * energy), 1)
        spread = torch.cat((frame.mass_coordinate(), frame.met_y, frame.root, guides[8], guides[9]))
        further = torch.stack((inputs.activity[0], cosh, zero[0]))
        shells = torch.stack(shell.context)
        return Summary(torch.cat(described), pooled.flatten(0, 1), guides, spread, shells, further)
