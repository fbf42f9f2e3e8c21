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
from monster_hep.nn.features import Features, features
from monster_hep.nn.mixture import PARAMETERS_PER_COMPONENT, Mixture

COVERAGE = 0.68
_TYPICAL_ERROR = 52.0


class Encoded(NamedTuple):
    """An event's summary (width, N), and each jet's probability to be the leptonic b (J, N)."""

    inputs: Features
    summary: Tensor
    b_probability: Tensor


class DefaultNetwork(Network):
    """Two layers per jet, attention-weighted sums, then a few layers per event.

    Besides the mixture it has two points trained for the smallest error, a 68% radius around
    each estimator's point, and the leptonic b jet, which is what its first sum attends to.
    """

    ESTIMATORS = DefaultArchitecture.ESTIMATORS
    COORDINATES = Shell

    def __init__(self, shape: DefaultArchitecture, jet_extras: int = 0, event_extras: int = 0):
        super().__init__()
        self.x = shape.x
        jet_width, width, self.heads = shape.jet_width, shape.width, shape.heads
        probe = features(torch.ones(len(EVENT_ROWS), 1), torch.ones(len(JET_ROWS), 1, 1), self.x)
        self.jet_input = InputLayer(len(probe.jets), jet_width)
        self.jet_extras = InputLayer(jet_extras, jet_width, silent=True) if jet_extras else None
        self.jet_hidden = Dense(jet_width, jet_width)
        self.attention = Dense(jet_width, shape.heads)
        self.event_input = InputLayer(len(probe.event), width)
        self.event_extras = InputLayer(event_extras, width, silent=True) if event_extras else None
        self.pooled_input = nn.Linear(
            jet_width * (shape.heads if "full" in self.x else 1), width, bias=False
        )
        self.hidden = nn.ModuleList(Dense(width, width) for _ in range(shape.layers - 1))
        self.mixture = Dense(width, (PARAMETERS_PER_COMPONENT + 1) * shape.components)
        self.on_shell = Dense(width, 4)
        self.unconstrained = Dense(width, 5)
        self.component = Dense(width, 1)

    def inputs(self, event: Tensor, jets: Tensor) -> Features:
        """Compute the features."""
        return features(event, jets, self.x)

    def standardise(self, examples: Examples) -> None:
        inputs = self.inputs(examples.event, examples.jets)
        real = inputs.real > 0
        self.jet_input.fit(inputs.jets[:, real])
        self.event_input.fit(inputs.event)
        if self.jet_extras is not None:
            self.jet_extras.fit(examples.jets[len(JET_ROWS) :, real])
        if self.event_extras is not None:
            self.event_extras.fit(examples.event[len(EVENT_ROWS) :])

    def _encode(self, event: Tensor, jets: Tensor) -> Encoded:
        inputs = self.inputs(event, jets)
        slots, events = inputs.real.shape
        hidden = self.jet_input(inputs.jets.flatten(1))
        if self.jet_extras is not None:
            hidden = hidden + self.jet_extras(jets[len(JET_ROWS) :].flatten(1))
        act = nn.functional.silu if "jsilu" in self.x else torch.relu
        hidden = act(self.jet_hidden(act(hidden)))
        # A softmax over the jets and one more choice, "none of them", whose logit is 0.
        odds = self.attention(hidden).clamp(-30, 30).exp().reshape(-1, slots, events) * inputs.real
        attention = odds / (odds.sum(1, keepdim=True) + 1)
        shares = hidden.reshape(1 if "full" in self.x else self.heads, -1, slots, events)
        pooled = (shares * attention.unsqueeze(1)).sum(2).flatten(0, 1)
        summary = torch.addmm(self.event_input(inputs.event), self.pooled_input.weight, pooled)
        if self.event_extras is not None:
            summary = summary + self.event_extras(event[len(EVENT_ROWS) :])
        act = torch.relu if "erelu" in self.x else nn.functional.silu
        summary = act(summary)
        for layer in self.hidden:
            summary = act(layer(summary))
        return Encoded(inputs, summary, attention[0])

    def _raw_mixture(self, encoded: Encoded) -> Tensor:
        rows = self.mixture(encoded.summary).unflatten(0, (PARAMETERS_PER_COMPONENT + 1, -1))
        before, pz, after, of_root = rows.split([3, 1, 6, 1])
        return torch.cat((before, pz + of_root * encoded.inputs.root, after)).flatten(0, 1)

    def _estimate(self, name: str, encoded: Encoded, raw: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return an estimator's (pt, eta, phi) and ln(dp68 / typical error)."""
        shell, root = encoded.inputs.shell, encoded.inputs.root
        log_radius, *rest = getattr(self, name)(encoded.summary).unbind()
        if raw is not None and name == "component":
            return shell.decode(Mixture.from_raw(raw.detach()).heaviest_mean()), log_radius
        mass = W_MASS if name == "on_shell" else W_MASS * (0.2 * rest[3]).clamp(-2, 2).exp()
        # pz is a multiple of the W-mass solution plus a correction, so either root is easy.
        return shell.momentum(mass, rest[0], rest[1] + rest[2] * root), log_radius

    def answers(self, event: Tensor, jets: Tensor, wanted: tuple[str, ...]) -> list[Tensor]:
        encoded = self._encode(event, jets)
        raw = self._raw_mixture(encoded) if {"component", "posterior"} & set(wanted) else None
        b_probability, b_slot = encoded.b_probability.max(0, keepdim=True)
        b_jet = (b_slot.to(event.dtype), b_probability)

        def answer(name: str) -> Tensor:
            if raw is not None and name == "posterior":
                context = torch.stack(encoded.inputs.shell.one_sided().context)
                return torch.cat((context, raw, *b_jet))
            point, log_radius = self._estimate(name, encoded, raw)
            return torch.cat((point, _TYPICAL_ERROR * log_radius.exp().unsqueeze(0), *b_jet))

        return [answer(name) for name in wanted]

    def density_loss(self, raw: Tensor, shell: Shell, truth: Tensor) -> Tensor:
        """Return the negative log density of the truth, in the mixture's coordinates."""
        return -Mixture.from_raw(raw).log_prob(shell.one_sided().encode(truth)[0])

    def loss(self, examples: Examples) -> Tensor:
        encoded = self._encode(examples.event, examples.jets)
        raw = self._raw_mixture(encoded)
        density = self.density_loss(raw, encoded.inputs.shell, examples.truth)

        points, radii = zip(
            *(self._estimate(n, encoded, raw) for n in self.ESTIMATORS), strict=True
        )
        miss = cartesian(torch.stack(points, 1)) - cartesian(examples.truth).unsqueeze(1)
        error = (miss.square().sum(0) + 1).sqrt()
        o = dict(p.split("=") for p in self.x.split(",") if "=" in p)
        # The logarithm keeps the tail short; the soft step moves events inside P68.
        accuracy = float(o.get("log", 1)) * (1 + (error[:2] / float(o.get("s", 30))).square()).log()
        accuracy = (
            accuracy + float(o.get("step", 2)) * ((error[:2] - _TYPICAL_ERROR) / 12).sigmoid()
        )
        accuracy = accuracy + float(o.get("tail", 0)) * ((error[:2] - 205) / 40).sigmoid()
        beyond = error.detach().log() - math.log(_TYPICAL_ERROR) - torch.stack(radii)
        pinball = torch.maximum(COVERAGE * beyond, (COVERAGE - 1) * beyond)

        slots = torch.arange(examples.jets.shape[1], device=raw.device).unsqueeze(1)
        chosen = (encoded.b_probability * (slots == examples.label)).sum(0)
        none = (1 - encoded.b_probability.sum(0)).relu()
        b_jet = -(torch.where(examples.label == NO_B_JET, none, chosen) + 1e-6).log()
        b_jet = b_jet * (examples.label >= NO_B_JET)
        return (
            float(o.get("nll", 1)) * density
            + accuracy[0]
            + 0.3 * accuracy[1]
            + 0.5 * pinball.sum(0)
            + float(o.get("b", 0.5)) * b_jet
        )
