"""The default network: a small set network in the lepton's frame."""

import math

import torch
from torch import Tensor, nn

from monster_hep.model.architectures import DefaultArchitecture
from monster_hep.model.recipe import Recipe
from monster_hep.model.signature import Signature
from monster_hep.nn.base import Examples, Network, Prediction
from monster_hep.nn.coordinates import Shell, cartesian
from monster_hep.nn.layers import Dense, InputLayer, extra_layer
from monster_hep.nn.networks.features import EVENT_FEATURES, JET_FEATURES, Features, features
from monster_hep.physics.kinematics import W_MASS

COVERAGE = 0.68
_TYPICAL_P68, _TYPICAL_P95 = 52.0, 205.0


def _error_loss(error: Tensor) -> Tensor:
    """Penalise |dp| robustly, with soft steps that move events inside P68 and inside P95."""
    core, tail = (error - _TYPICAL_P68) / 12, (error - _TYPICAL_P95) / 40
    return (error / 30).square().log1p() + 2 * core.sigmoid() + 5 * tail.sigmoid()


def _radius_loss(error: Tensor, log_radius: Tensor) -> Tensor:
    """The pinball loss, which is least at the error's 68% quantile."""
    beyond = error.detach().log() - math.log(_TYPICAL_P68) - log_radius
    return torch.maximum(COVERAGE * beyond, (COVERAGE - 1) * beyond)


class DefaultNetwork(Network, name="default"):
    """Two layers per jet, attention-weighted sums, then a few layers per event.

    Besides the mixture it has two points trained for the smallest error, a 68% radius around
    each estimator's point, and the leptonic b jet, which is what its first sum attends to.
    """

    SIGNATURE = Signature(
        collection="Neutrino",
        outputs={"neutrino": "vector", "dp68": "radius", "b_index": "jet", "b_prob": "probability"},
        conditions={"met_resolution": (12, 50)},
    )
    COORDINATES, SHAPE = Shell, DefaultArchitecture
    ESTIMATORS = ("on_shell", "unconstrained", "component")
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

    def __init__(self, shape: DefaultArchitecture, signature: Signature) -> None:
        super().__init__(shape, signature)
        jet_width, width, self.heads = shape.jet_width, shape.width, shape.heads
        self.jet_input = InputLayer(JET_FEATURES, jet_width)
        self.jet_extras = extra_layer(signature.jet_extras, jet_width)
        self.jet_hidden = Dense(jet_width, jet_width)
        self.attention = Dense(jet_width, shape.heads)
        self.event_input = InputLayer(EVENT_FEATURES, width)
        self.event_extras = extra_layer(signature.event_extras, width)
        self.pooled_input = nn.Linear(jet_width, width, bias=False)
        self.hidden = nn.ModuleList(Dense(width, width) for _ in range(shape.layers - 1))
        self.mixture = Dense(width, self.mixture_rows + shape.components)
        # A head per estimator: its radius, then py, pz's two terms and the W mass as needed.
        self.on_shell = Dense(width, 4)
        self.unconstrained = Dense(width, 5)
        self.component = Dense(width, 1)

    def inputs(self, event: Tensor, jets: Tensor) -> Features:
        """Compute the features."""
        return features(event, jets)

    def standardise(self, examples: Examples) -> None:
        inputs = self.inputs(examples.event, examples.slots)
        self.jet_input.fit(inputs.jets[:, inputs.real > 0])
        self.event_input.fit(inputs.event)
        super().standardise(examples)

    def predict(self, event: Tensor, jets: Tensor) -> Prediction:
        inputs = self.inputs(event, jets)
        slots, events = inputs.real.shape
        hidden = self.jet_input(inputs.jets.flatten(1))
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
        before, pz, after, of_root = (
            self.mixture(summary).unflatten(0, (11, -1)).split([3, 1, 6, 1])
        )
        # Each pz is a multiple of the W-mass solution plus a correction, so either root is easy.
        raw = torch.cat((before, pz + of_root * inputs.root, after)).flatten(0, 1)
        return Prediction(inputs.shell.one_sided(), raw, {"b": attention[0]}, {}, (inputs, summary))

    def _estimate(self, name: str, prediction: Prediction) -> tuple[Tensor, Tensor]:
        """Return an estimator's (pt, eta, phi) and ln(dp68 / typical P68)."""
        inputs, summary = prediction.state
        head = getattr(self, name)(summary)
        if name == "component":
            return inputs.shell.decode(prediction.mixture.heaviest_mean().detach()), head[0]
        mass = W_MASS if name == "on_shell" else W_MASS * (0.2 * head[4]).clamp(-2, 2).exp()
        return inputs.shell.momentum(mass, head[1], head[2] + head[3] * inputs.root), head[0]

    def estimate(self, estimator: str, prediction: Prediction) -> Tensor:
        point, log_radius = self._estimate(estimator, prediction)
        return torch.cat((point, _TYPICAL_P68 * log_radius.exp().unsqueeze(0)))

    def loss(self, examples: Examples) -> Tensor:
        prediction = self.predict(examples.event, examples.slots)
        estimates = [self._estimate(name, prediction) for name in self.ESTIMATORS]
        points, radii = (torch.stack(part, -2) for part in zip(*estimates, strict=True))
        miss = cartesian(points) - cartesian(examples.truth).unsqueeze(1)
        error = (miss.square().sum(0) + 1).sqrt()
        on_shell, unconstrained = _error_loss(error[:2]).unbind()
        auxiliary = _radius_loss(error, radii).sum(0) + self.jet_loss(prediction, examples)
        density = self.density_loss(prediction, examples)
        return density + on_shell + 0.3 * unconstrained + 0.5 * auxiliary
