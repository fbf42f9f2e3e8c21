"""What the trainer and the runtimes expect of a network."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from monster_hep.batch import EVENT_ROWS, JET_ROWS
from monster_hep.nn.coordinates import Coordinates

NO_B_JET = -1
UNLABELLED = -2


class Examples(NamedTuple):
    """N training events.

    Attributes:
        event: ``batch.EVENT_ROWS`` and extras, (rows, N).
        jets: ``batch.JET_ROWS`` and extras, (rows, J, N); all zero in an empty slot.
        truth: The neutrino's pt, eta and phi, (3, N).
        label: The slot of the leptonic b jet, ``NO_B_JET`` or ``UNLABELLED``, (N,).
        weight: (N,).
    """

    event: Tensor
    jets: Tensor
    truth: Tensor
    label: Tensor
    weight: Tensor

    def select(self, events: Tensor) -> "Examples":
        """Return the events at some positions."""
        return Examples(*(part.index_select(-1, events) for part in self))

    def to(self, device: torch.device | str) -> "Examples":
        """Return the events on a device."""
        return Examples(*(part.to(device) for part in self))


class Trainable(nn.Module, ABC):
    """Anything that ``training.Trainer`` can fit."""

    @abstractmethod
    def standardise(self, examples: Examples) -> None:
        """Fix the scales of inputs and targets from a sample, unless they are fixed already."""

    @abstractmethod
    def loss(self, examples: Examples) -> Tensor:
        """Return each event's loss, with static shapes and no host synchronisation."""

    @abstractmethod
    def point(self, event: Tensor, jets: Tensor) -> Tensor:
        """Return the (pt, eta, phi) on which validation P68 is measured, (3, N)."""


class Network(Trainable):
    """A mixture density network, from raw four-vectors to the answer."""

    ESTIMATORS: ClassVar[tuple[str, ...]]
    COORDINATES: ClassVar[type[Coordinates]]
    jet_extras: "InputLayer | None"
    event_extras: "InputLayer | None"

    def standardise_extras(self, examples: Examples) -> None:
        """Fix the scales of any extra inputs."""
        if self.jet_extras is not None:
            self.jet_extras.fit(examples.jets[len(JET_ROWS) :, examples.jets[0] > 0])
        if self.event_extras is not None:
            self.event_extras.fit(examples.event[len(EVENT_ROWS) :])

    @abstractmethod
    def answers(self, event: Tensor, jets: Tensor, wanted: tuple[str, ...]) -> list[Tensor]:
        """Return one (rows, N) tensor for each wanted estimator, or for "posterior".

        An estimator's rows are pt, eta, phi and, if the network has them, dp68, the b jet's slot
        and its probability. The posterior's are the coordinates' context, the mixture's raw
        parameters and, likewise, the b jet's two.
        """

    def point(self, event: Tensor, jets: Tensor) -> Tensor:
        return self.answers(event, jets, self.ESTIMATORS[:1])[0][:3]

    def forward(
        self, lepton: Tensor, jets: Tensor, met: Tensor, mask: Tensor, estimator: str | None = None
    ) -> Tensor:
        """Return the answer (N, rows) for the tensors of ``pad_events``."""
        event = torch.cat((lepton, met), 1).T
        slots = torch.where(mask.unsqueeze(-1), jets, 0).permute(2, 1, 0)
        return self.answers(event, slots, (estimator or self.ESTIMATORS[0],))[0].T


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

    def __init__(self, features: int, outputs: int, *, silent: bool = False) -> None:
        """With ``silent`` it starts at zero, so that it can join a trained network."""
        super().__init__(features, outputs)
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("width", torch.ones(features))
        self.register_buffer("is_fitted", torch.zeros(()))
        if silent:
            nn.init.zeros_(self.weight)
            nn.init.zeros_(self.bias)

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

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight / self.width
        bias = self.bias.unsqueeze(1) - weight @ self.mean.unsqueeze(1)
        return torch.addmm(bias, weight, x)
