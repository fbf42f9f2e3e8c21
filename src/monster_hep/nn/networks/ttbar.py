"""The network of format 1, for ideal ttbar: one neutrino, and the W near its shell."""

import torch
from torch import Tensor

from monster_hep.model.architectures import DefaultArchitecture
from monster_hep.model.signature import Signature
from monster_hep.nn.base import Examples, Prediction
from monster_hep.nn.layers import Dense
from monster_hep.nn.networks.features import EVENT_FEATURES, JET_FEATURES, Features, features
from monster_hep.nn.networks.sets import SetNetwork, error_loss, radius_loss
from monster_hep.physics.kinematics import W_MASS


class TtbarNetwork(SetNetwork, name="ttbar"):
    """Besides the mixture it has two points trained for the smallest error, and their radii."""

    SIGNATURE = Signature(
        collection="Neutrino",
        outputs={"neutrino": "vector", "dp68": "radius", "b_index": "jet", "b_prob": "probability"},
        conditions={"met_resolution": (12, 50)},
    )
    ESTIMATORS = ("on_shell", "unconstrained", "component")

    def __init__(self, shape: DefaultArchitecture, signature: Signature) -> None:
        super().__init__(shape, signature, EVENT_FEATURES, JET_FEATURES)
        width = shape.width
        self.mixture = Dense(width, self.mixture_rows + shape.components)
        # A head per estimator: its radius, then py, pz's two terms and the W mass as needed.
        self.on_shell = Dense(width, 4)
        self.unconstrained = Dense(width, 5)
        self.component = Dense(width, 1)

    def inputs(self, event: Tensor, jets: Tensor) -> Features:
        return features(event, jets, self.w_scores)

    def predict(self, event: Tensor, jets: Tensor) -> Prediction:
        inputs, summary, b_jet = self.encode(event, jets)
        before, pz, after, of_root = (
            self.mixture(summary).unflatten(0, (11, -1)).split([3, 1, 6, 1])
        )
        # Each pz is a multiple of the W-mass solution plus a correction, so either root is easy.
        raw = torch.cat((before, pz + of_root * inputs.root, after)).flatten(0, 1)
        return Prediction(inputs.shell.one_sided(), raw, {"b": b_jet}, {}, (inputs, summary))

    def point_and_radius(self, name: str, prediction: Prediction) -> tuple[Tensor, Tensor]:
        inputs, summary = prediction.state
        head = getattr(self, name)(summary)
        if name == "component":
            return inputs.shell.decode(prediction.mixture.heaviest_mean().detach()), head[0]
        mass = W_MASS if name == "on_shell" else W_MASS * (0.2 * head[4]).clamp(-2, 2).exp()
        return inputs.shell.momentum(mass, head[1], head[2] + head[3] * inputs.root), head[0]

    def loss(self, examples: Examples) -> Tensor:
        prediction = self.predict(examples.event, examples.slots)
        error, radii = self.errors(prediction, examples)
        on_shell, unconstrained = error_loss(error[:2]).unbind()
        auxiliary = radius_loss(error, radii).sum(0) + self.jet_loss(prediction, examples)
        density = self.density_loss(prediction, examples)
        return density + on_shell + 0.3 * unconstrained + 0.5 * auxiliary
