"""The default network: a small set network in the lepton's frame."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from monster_hep.architectures import DefaultArchitecture
from monster_hep.batch import EVENT_ROWS, JET_ROWS
from monster_hep.kinematics import W_MASS
from monster_hep.nn.base import NO_B_JET, Dense, Examples, InputLayer, Network
from monster_hep.nn.coordinates import Shell, cartesian
from monster_hep.nn.features import EVENT_FEATURES, JET_FEATURES, Features, features
from monster_hep.nn.mixture import PARAMETERS_PER_COMPONENT, Mixture

COVERAGE = 0.68
_TYPICAL_P68, _TYPICAL_P95 = 52.0, 205.0


class Encoded(NamedTuple):
    """An event's summary (width, N), and each jet's probability to be the leptonic b (J, N)."""

    inputs: Features
    summary: Tensor
    b_probability: Tensor


def _error_loss(error: Tensor) -> Tensor:
    """Penalise |dp| robustly, with soft steps that move events inside P68 and inside P95."""
    core, tail = (error - _TYPICAL_P68) / 12, (error - _TYPICAL_P95) / 40
    return (error / 30).square().log1p() + 2 * core.sigmoid() + 5 * tail.sigmoid()


def _radius_loss(error: Tensor, log_radius: Tensor) -> Tensor:
    """The pinball loss, which is least at the error's 68% quantile."""
    beyond = error.detach().log() - math.log(_TYPICAL_P68) - log_radius
    return torch.maximum(COVERAGE * beyond, (COVERAGE - 1) * beyond)


def _b_jet_loss(probability: Tensor, label: Tensor) -> Tensor:
    slots = torch.arange(len(probability), device=label.device).unsqueeze(1)
    chosen, none = (probability * (slots == label)).sum(0), (1 - probability.sum(0)).relu()
    return -(torch.where(label == NO_B_JET, none, chosen) + 1e-6).log() * (label >= NO_B_JET)


class DefaultNetwork(Network):
    """Two layers per jet, attention-weighted sums, then a few layers per event.

    Besides the mixture it has two points trained for the smallest error, a 68% radius around
    each estimator's point, and the leptonic b jet, which is what its first sum attends to.
    """

    ESTIMATORS = DefaultArchitecture.ESTIMATORS
    COORDINATES = Shell

    def __init__(
        self, shape: DefaultArchitecture, jet_extras: int = 0, event_extras: int = 0
    ) -> None:
        super().__init__()
        jet_width, width, self.heads = shape.jet_width, shape.width, shape.heads
        self.jet_input = InputLayer(JET_FEATURES, jet_width)
        self.jet_extras = InputLayer(jet_extras, jet_width, silent=True) if jet_extras else None
        self.jet_hidden = Dense(jet_width, jet_width)
        self.attention = Dense(jet_width, shape.heads)
        self.event_input = InputLayer(EVENT_FEATURES, width)
        self.event_extras = InputLayer(event_extras, width, silent=True) if event_extras else None
        self.pooled_input = nn.Linear(jet_width, width, bias=False)
        self.hidden = nn.ModuleList(Dense(width, width) for _ in range(shape.layers - 1))
        self.mixture = Dense(width, (PARAMETERS_PER_COMPONENT + 1) * shape.components)
        # A head per estimator: its radius, then py, pz's two terms and the W mass as needed.
        self.on_shell = Dense(width, 4)
        self.unconstrained = Dense(width, 5)
        self.component = Dense(width, 1)

    def inputs(self, event: Tensor, jets: Tensor) -> Features:
        """Compute the features."""
        return features(event, jets)

    def standardise(self, examples: Examples) -> None:
        inputs = self.inputs(examples.event, examples.jets)
        self.jet_input.fit(inputs.jets[:, inputs.real > 0])
        self.event_input.fit(inputs.event)
        self.standardise_extras(examples)

    def _encode(self, event: Tensor, jets: Tensor) -> Encoded:
        inputs = self.inputs(event, jets)
        slots, events = inputs.real.shape
        hidden = self.jet_input(inputs.jets.flatten(1))
        if self.jet_extras is not None:
            hidden = hidden + self.jet_extras(jets[len(JET_ROWS) :].flatten(1))
        hidden = self.jet_hidden(hidden.relu()).relu()
        # A softmax over the jets and one more choice, "none of them", whose logit is 0.
        odds = self.attention(hidden).clamp(-30, 30).exp().reshape(-1, slots, events) * inputs.real
        attention = odds / (odds.sum(1, keepdim=True) + 1)
        shares = hidden.reshape(self.heads, -1, slots, events) * attention.unsqueeze(1)
        pooled = shares.flatten(0, 1).sum(1)
        summary = torch.addmm(self.event_input(inputs.event), self.pooled_input.weight, pooled)
        if self.event_extras is not None:
            summary = summary + self.event_extras(event[len(EVENT_ROWS) :])
        summary = nn.functional.silu(summary)
        for layer in self.hidden:
            summary = nn.functional.silu(layer(summary))
        return Encoded(inputs, summary, attention[0])

    def _raw_mixture(self, encoded: Encoded) -> Tensor:
        rows = self.mixture(encoded.summary).unflatten(0, (PARAMETERS_PER_COMPONENT + 1, -1))
        before, pz, after, of_root = rows.split([3, 1, 6, 1])
        # Each pz is a multiple of the W-mass solution plus a correction, so either root is easy.
        return torch.cat((before, pz + of_root * encoded.inputs.root, after)).flatten(0, 1)

    def _estimate(self, name: str, encoded: Encoded, raw: Tensor) -> tuple[Tensor, Tensor]:
        """Return an estimator's (pt, eta, phi) and ln(dp68 / typical P68)."""
        shell, root = encoded.inputs.shell, encoded.inputs.root
        head = getattr(self, name)(encoded.summary)
        if name == "component":
            return shell.decode(Mixture.from_raw(raw.detach()).heaviest_mean()), head[0]
        mass = W_MASS if name == "on_shell" else W_MASS * (0.2 * head[4]).clamp(-2, 2).exp()
        return shell.momentum(mass, head[1], head[2] + head[3] * root), head[0]

    def answers(self, event: Tensor, jets: Tensor, wanted: tuple[str, ...]) -> list[Tensor]:
        encoded = self._encode(event, jets)
        raw = self._raw_mixture(encoded)
        b_probability, b_slot = encoded.b_probability.max(0, keepdim=True)
        b_jet = (b_slot.to(event.dtype), b_probability)

        def answer(name: str) -> Tensor:
            if name == "posterior":
                context = torch.stack(encoded.inputs.shell.one_sided().context)
                return torch.cat((context, raw, *b_jet))
            point, log_radius = self._estimate(name, encoded, raw)
            return torch.cat((point, _TYPICAL_P68 * log_radius.exp().unsqueeze(0), *b_jet))

        return [answer(name) for name in wanted]

    def loss(self, examples: Examples) -> Tensor:
        encoded = self._encode(examples.event, examples.jets)
        raw = self._raw_mixture(encoded)
        target, _ = encoded.inputs.shell.one_sided().encode(examples.truth)
        estimates = [self._estimate(name, encoded, raw) for name in self.ESTIMATORS]
        points, radii = (torch.stack(part, -2) for part in zip(*estimates, strict=True))
        miss = cartesian(points) - cartesian(examples.truth).unsqueeze(1)
        error = (miss.square().sum(0) + 1).sqrt()
        on_shell, unconstrained = _error_loss(error[:2]).unbind()
        auxiliary = _radius_loss(error, radii).sum(0)
        auxiliary = auxiliary + _b_jet_loss(encoded.b_probability, examples.label)
        density = -Mixture.from_raw(raw).log_prob(target)
        return density + on_shell + 0.3 * unconstrained + 0.5 * auxiliary
