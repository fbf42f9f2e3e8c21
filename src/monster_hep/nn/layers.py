"""Layers that work on (features, N)."""

import torch
from torch import Tensor, nn


class Dense(nn.Linear):
    """A linear layer on the first axis of (features, N)."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias.unsqueeze(1), self.weight, x)


class InputLayer(nn.Linear):
    """A linear layer on (features, N) that first standardises them.

    The scales are folded into the weights, so that the exported graph pays nothing for them.
    """

    mean: Tensor
    width: Tensor
    is_fitted: Tensor

    def __init__(self, features: int, outputs: int) -> None:
        super().__init__(features, outputs)
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("width", torch.ones(features))
        self.register_buffer("is_fitted", torch.zeros(()))

    def fit(self, x: Tensor) -> None:
        """Take the scales from a sample (features, N). Binary features are left as they are."""
        if self.is_fitted or x.shape[1] < 2:
            return
        binary = ((x == 0) | (x == 1)).all(1)
        width, mean = torch.std_mean(x, 1)
        constant = width <= 1e-6 * mean.abs()
        self.mean.copy_(torch.where(binary, 0, mean))
        self.width.copy_(torch.where(binary | constant, 1, width))
        self.is_fitted.fill_(1)

    def _folded(self) -> tuple[Tensor, Tensor]:
        weight = self.weight / self.width
        return weight, self.bias.unsqueeze(1) - weight @ self.mean.unsqueeze(1)

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self._folded()
        return torch.addmm(bias, weight, x)

    def on_jets(self, own: Tensor, shared: Tensor) -> Tensor:
        """Take (features, J, N), then the last features once an event, to (outputs, J N)."""
        (weight, bias), count = self._folded(), own.shape[0]
        of_event = torch.addmm(bias, weight[:, count:], shared).unsqueeze(1)
        of_jets = (weight[:, :count] @ own.flatten(1)).reshape(-1, *own.shape[1:])
        return (of_jets + of_event).flatten(1)


def extra_layer(names: tuple[str, ...], outputs: int) -> InputLayer | None:
    """A layer for any extra inputs. It starts at zero, so that it can join a trained network."""
    if not names:
        return None
    layer = InputLayer(len(names), outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class Flattening(nn.Module):
    """Weights, with a mean of one, under which the spectrum of a quantity is nearly flat."""

    edges: Tensor
    weights: Tensor
    _BINS, _MOST, _POWER = 40, 8.0, 0.8

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("edges", torch.zeros(self._BINS - 1))
        self.register_buffer("weights", torch.ones(self._BINS))

    def fit(self, values: Tensor) -> None:
        """Take the spectrum from a sample: bins of equal content weigh as much as they are wide."""
        edges = values.flatten().quantile(torch.linspace(0.002, 0.998, self._BINS + 1).to(values))
        widths = edges.diff() + 1e-6
        widths = widths.clamp(max=self._MOST * widths.median()) ** self._POWER
        self.edges.copy_(edges[1:-1])
        self.weights.copy_(widths / widths.mean())

    def forward(self, values: Tensor) -> Tensor:
        return self.weights[torch.bucketize(values.contiguous(), self.edges)]
