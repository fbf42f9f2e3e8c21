"""The default network: any event with one lepton, told the top mass or not."""

from dataclasses import replace

import torch
from torch import Tensor

from monster_hep.density.coordinates import onto_shell
from monster_hep.model.architectures import GeneralArchitecture
from monster_hep.model.signature import Signature
from monster_hep.nn.base import Examples, Prediction
from monster_hep.nn.layers import Dense
from monster_hep.nn.networks import features
from monster_hep.nn.networks.features import Features, Told
from monster_hep.nn.networks.sets import TYPICAL_P68, SetNetwork, error_loss, radius_loss

_GUIDED = 3
_POINT_UNITS = (1.0, 0.2, 1.0, 25.0, 25.0, 50.0, 0.2)
"""Of a point's rows. They are folded into its weights, where the exported graph pays nothing."""
_FREE, _RAMP = 0.5, 0.2
"""A point from 69 to 93 GeV goes onto the shell, and one outside 63 to 103 GeV stays."""
_LEAVING = 0.04


def _off_shell(px: Tensor, py: Tensor, pz: Tensor, k: Tensor) -> Tensor:
    """Return |ln(m^2 / mW^2)| of a point's mass with the lepton."""
    gap = (px * px + py * py + pz * pz + 1e-6).sqrt() - px
    return (gap.relu() / k + 1e-6).log().abs()


class DefaultNetwork(SetNetwork, name="default"):
    """Besides the mixture it has points trained for the smallest error, each with a 68% radius.

    A point is a multiple of MET and of the W-mass root, plus an offset, so it scales with the
    event. The first is put on the W mass shell if it lands near it.
    """

    SIGNATURE = Signature(
        collection="Neutrino",
        outputs={
            "neutrino": "vector",
            "dp68": "radius",
            "b_index": "jet",
            "b_prob": "probability",
            "on_shell_prob": "probability",
        },
        conditions={"met_resolution": (5, 100), "met_covariance": (5, 100), "top_mass": (140, 210)},
    )
    SHAPE = GeneralArchitecture
    RECIPE = replace(SetNetwork.RECIPE, epochs=40, learning_rate=0.008, weight_decay=0.005)
    CACHE_EVENTS = 4096
    ESTIMATORS = ("adaptive", "on_shell", "unconstrained", "median", "component")

    point_units: Tensor

    def __init__(self, shape: GeneralArchitecture, signature: Signature) -> None:
        event_features = features.EVENT_FEATURES + features.TOLD_EVENT_FEATURES
        jet_features = features.JET_FEATURES + features.TOLD_JET_FEATURES
        super().__init__(shape, signature, event_features, jet_features)
        self.mixture_hidden = Dense(shape.width, shape.width)
        self.mixture = Dense(shape.width, self.mixture_rows + _GUIDED * shape.components)
        self.register_buffer("point_units", torch.tensor(_POINT_UNITS)[:, None], persistent=False)
        self.shell_logit = Dense(shape.width, 1)
        self.points = torch.nn.ModuleDict(
            {name: Dense(shape.width, len(_POINT_UNITS)) for name in self.ESTIMATORS}
        )

    def orthogonalised(self) -> list[Tensor]:
        layers = (self.jet_input, self.jet_hidden, self.event_input, self.pooled_input)
        return [layer.weight for layer in (*layers, *self.hidden, self.mixture_hidden)]

    def inputs(self, event: Tensor, jets: Tensor) -> Features:
        told = Told.of(event, self.signature, self.cuts.jet_min_pt)
        return features.features(event, jets, self.w_scores, told)

    def predict(self, event: Tensor, jets: Tensor) -> Prediction:
        inputs, summary, b_jet = self.encode(event, jets)
        frame, shell = inputs.frame, inputs.wide_shell()
        # Each mean is an offset plus a multiple of its guide: mT, MET and the W-mass root.
        u = frame.mass_coordinate()
        guides = torch.stack((u, 0.3 * frame.met_y / shell.py_unit, frame.root / shell.pz_unit))
        own = summary + torch.nn.functional.silu(self.mixture_hidden(summary))
        rows = self.mixture(own).unflatten(0, (10 + _GUIDED, -1))
        logit, mean, factors, multiple = rows.split([1, 3, 6, _GUIDED])
        raw = torch.cat((logit, mean + multiple * guides, factors)).flatten(0, 1)
        logit = self.shell_logit(summary)
        scalars = {"on_shell_prob": logit.sigmoid()}
        state = (frame, shell, summary, logit)
        return Prediction(shell.one_sided(), raw, {"b": b_jet}, scalars, state)

    def _free_point(self, name: str, prediction: Prediction) -> tuple[Tensor, ...]:
        """Return px, py and pz in the lepton's frame, and the logarithmic radius."""
        frame, shell, summary, _ = prediction.state
        head, units = self.points[name], self.point_units
        assert isinstance(head, Dense)
        rows = torch.addmm(head.bias.unsqueeze(1) * units, head.weight * units, summary)
        log_radius, of_met, of_root, x, y, z, of_gap = rows.split(1)
        scale = of_met + (frame.shrink if name == "on_shell" else 1)
        pz = of_root * frame.root + z
        pz = (pz if name == "on_shell" else pz + of_gap * frame.gap) * shell.sign_z
        py = (scale * frame.met_y + y) * shell.sign_y
        return scale * frame.met_x + x, py, pz, log_radius[0]

    def point_and_radius(self, name: str, prediction: Prediction) -> tuple[Tensor, Tensor]:
        frame, shell, *_ = prediction.state
        px, py, pz, log_radius = self._free_point(name, prediction)
        if name == "component":
            return shell.decode(prediction.mixture.heaviest_mean().detach()), log_radius
        if name in ("adaptive", "on_shell"):
            on_x, factor = onto_shell(px, py, pz, frame.k)
            if name == "adaptive":
                on = (_FREE - _off_shell(px, py, pz, frame.k)).clamp(0.0, _RAMP) * (1 / _RAMP)
                on_x, factor = px + on * (on_x - px), 1 + on * (factor - 1)
            px, py, pz = on_x, py * factor, pz * factor
        return shell.to_laboratory(px, py, pz).flatten(0, 1), log_radius

    def loss(self, examples: Examples) -> Tensor:
        prediction = self.predict(examples.event, examples.slots)
        error, radii = self.errors(prediction, examples)
        # Events whose errors are far larger than ttbar's are judged on their own scale.
        scale = (0.25 * radii[0].detach().exp()).clamp(min=1)
        adaptive, on_shell, unconstrained = error_loss(error[:3] / scale, core=5, tail=8).unbind()
        median = error[3] / (TYPICAL_P68 * scale)
        auxiliary = 0.5 * radius_loss(error, radii).sum(0) + self.jet_loss(prediction, examples)
        auxiliary = auxiliary + self.flag_loss("on_shell", prediction.state[-1][0], examples)
        # Leaving the shell has a price, so that a point does so only where that gains much.
        px, py, pz, _ = self._free_point("adaptive", prediction)
        leaving = (_off_shell(px, py, pz, prediction.state[0].k)[0] - 0.2).relu()
        adaptive = adaptive + _LEAVING * (3 * leaving).log1p() * (examples.label[-1] != 0)
        points = 0.7 * adaptive + 0.08 * on_shell + 0.04 * unconstrained + 0.2 * median
        return self.density_loss(prediction, examples) + points + 0.5 * auxiliary
