"""The body of the set networks: layers for each jet, weighted sums, layers for the event."""

import math
from abc import abstractmethod

import torch
from torch import Tensor, nn

from monster_hep.density.coordinates import cartesian
from monster_hep.model.architectures import DefaultArchitecture
from monster_hep.model.recipe import Recipe
from monster_hep.model.signature import Signature
from monster_hep.nn.base import Examples, Network, Prediction
from monster_hep.nn.layers import Dense, InputLayer, extra_layer
from monster_hep.nn.networks.features import Features, WScores, each_jets

COVERAGE = 0.68
TYPICAL_P68, TYPICAL_P95 = 52.0, 205.0


def error_loss(error: Tensor, core: float = 2, tail: float = 5, p95: float = TYPICAL_P95) -> Tensor:
    """Penalise |dp| robustly, with soft steps that move events inside P68 and inside P95."""
    first, second = (error - TYPICAL_P68) / 12, (error - p95) / 40
    return (error / 30).square().log1p() + core * first.sigmoid() + tail * second.sigmoid()


def pinball(beyond: Tensor) -> Tensor:
    """A loss that is least where 68% of the values are negative."""
    return torch.maximum(COVERAGE * beyond, (COVERAGE - 1) * beyond)


def radius_loss(error: Tensor, log_radius: Tensor) -> Tensor:
    """Least at the error's 68% quantile."""
    return pinball(error.detach().log() - math.log(TYPICAL_P68) - log_radius)


class SetNetwork(Network):
    """Two layers per jet, attention-weighted sums, then a few layers per event."""

    SHAPE = DefaultArchitecture
    RECIPE = Recipe(
        epochs=60,
        batch_size=1024,
        learning_rate=6e-3,
        warmup=0.03,
        weight_decay=0.03,
        beta2=0.99,
        validation_fraction=0.1,
        keep_best="loss",
        vary_met=True,
    )

    def __init__(
        self,
        shape: DefaultArchitecture,
        signature: Signature,
        event_features: int,
        jet_features: int,
    ) -> None:
        super().__init__(shape, signature)
        jet_width, width, self.heads = shape.jet_width, shape.width, shape.heads
        self.w_scores = WScores()
        self.jet_input = InputLayer(jet_features, jet_width)
        self.jet_extras = extra_layer(signature.jet_extras, jet_width)
        self.jet_hidden = Dense(jet_width, jet_width)
        self.attention = Dense(jet_width, shape.heads)
        self.event_input = InputLayer(event_features, width)
        self.event_extras = extra_layer(signature.event_extras, width)
        self.pooled_input = nn.Linear(jet_width, width, bias=False)
        self.hidden = nn.ModuleList(Dense(width, width) for _ in range(shape.layers - 1))

    @abstractmethod
    def inputs(self, event: Tensor, jets: Tensor) -> Features:
        """Compute the features."""

    @abstractmethod
    def point_and_radius(self, name: str, prediction: Prediction) -> tuple[Tensor, Tensor]:
        """Return an estimator's (pt, eta, phi) and ln(dp68 / typical P68)."""

    def estimate(self, estimator: str, prediction: Prediction) -> Tensor:
        point, log_radius = self.point_and_radius(estimator, prediction)
        return torch.cat((point, TYPICAL_P68 * log_radius.exp().unsqueeze(0)))

    def errors(self, prediction: Prediction, examples: Examples) -> tuple[Tensor, Tensor]:
        """Return |dp| and the logarithmic radius, each (estimators, N)."""
        estimates = [self.point_and_radius(name, prediction) for name in self.ESTIMATORS]
        points, radii = (torch.stack(part, -2) for part in zip(*estimates, strict=True))
        miss = cartesian(points) - cartesian(examples.truth).unsqueeze(1)
        return (miss.square().sum(0) + 1).sqrt(), radii

    def standardise(self, examples: Examples) -> None:
        inputs = self.inputs(examples.event, examples.slots)
        self.jet_input.fit(each_jets(inputs.jets, inputs.shared)[:, inputs.real > 0])
        self.event_input.fit(inputs.event)
        super().standardise(examples)

    def encode(self, event: Tensor, jets: Tensor) -> tuple[Features, Tensor, Tensor]:
        """Return the features, the summary (width, N) and the first sum's weights (J, N)."""
        inputs = self.inputs(event, jets)
        slots, events = inputs.real.shape
        hidden = self.jet_input.on_jets(inputs.jets, inputs.shared)
        if self.jet_extras is not None:
            hidden = hidden + self.jet_extras(self.extras("jet_extras", jets).flatten(1))
        hidden = self.jet_hidden(hidden.relu()).relu()
        # A softmax over the jets and one more choice, "none of them", whose logit is 0.
        odds = self.attention(hidden).clamp(-30, 30).exp().reshape(-1, slots, events) * inputs.real
        attention = odds / (odds.sum(1, keepdim=True) + 1)
        shares = hidden.reshape(self.heads, -1, slots, events) * attention.unsqueeze(1)
        pooled = shares.flatten(0, 1).sum(1)
        summary = torch.addmm(self.event_input(inputs.event), self.pooled_input.weight, pooled)
        if self.event_extras is not None:
            summary = summary + self.event_extras(self.extras("event_extras", event))
        summary = nn.functional.silu(summary)
        for layer in self.hidden:
            summary = nn.functional.silu(layer(summary))
        return inputs, summary, attention[0]
