"""What the trainer and the runtimes expect of a network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, TypeAlias, cast

import torch
from torch import Tensor, nn

from monster_hep.density.coordinates import Coordinates
from monster_hep.density.mixture import Mixture
from monster_hep.density.networks import COORDINATES
from monster_hep.events.flat import with_masses
from monster_hep.events.padding import NO_JET, PaddedEvents
from monster_hep.model.architectures import Architecture
from monster_hep.model.info import JetCuts
from monster_hep.model.recipe import Recipe
from monster_hep.model.signature import Signature, extra
from monster_hep.nn.assignments import Assignments
from monster_hep.nn.layers import InputLayer

Examples: TypeAlias = PaddedEvents[Tensor]

NETWORKS: dict[str, type["Network"]] = {}
"""Every network that has been defined with a name."""


class Prediction(NamedTuple):
    """One pass of a network over N events.

    Attributes:
        coordinates: Those of the mixture.
        raw: The mixture's parameters, as ``Mixture.from_raw`` takes them.
        jets: By role, each slot's probability to hold that jet, (J, N). The rest is "none".
        scalars: Any further outputs, each (1, N).
        state: Whatever the network's own ``estimate`` and ``loss`` need.
        assignments: In place of ``jets``, for roles that are chosen together.
    """

    coordinates: Coordinates
    raw: Tensor
    jets: Mapping[str, Tensor] = {}
    scalars: Mapping[str, Tensor] = {}
    state: Any = None
    assignments: Assignments | None = None

    @property
    def mixture(self) -> Mixture:
        """The density in the coordinates."""
        return Mixture.from_raw(self.raw, self.coordinates.DIMENSIONS)


class Trainable(nn.Module, ABC):
    """Anything that ``training.Trainer`` can fit."""

    SETTLING: ClassVar[float] = 0.0
    """The last share of the epochs, whose jets are not varied, so that probabilities fit them."""

    @abstractmethod
    def standardise(self, examples: Examples) -> None:
        """Fix the scales of inputs and targets from a sample, unless they are fixed already."""

    @abstractmethod
    def loss(self, examples: Examples) -> Tensor:
        """Return each event's loss, with static shapes and no host synchronisation."""

    @abstractmethod
    def point(self, event: Tensor, jets: Tensor) -> Tensor:
        """Return the vectors' rows on which validation P68 is measured."""

    def orthogonalised(self) -> list[Tensor]:
        """The weight matrices that Muon is to fit, in place of AdamW."""
        return []


class Network(Trainable):
    """A mixture density network, from raw four-vectors to the answer.

    A subclass that is defined with ``name=`` can be trained and loaded under it. It needs a
    ``SIGNATURE``, ``COORDINATES`` and ``predict``.
    """

    SIGNATURE: ClassVar[Signature]
    """The fullest one. A model's may lack roles or conditions, and have extra inputs."""
    COORDINATES: ClassVar[type[Coordinates]]
    SHAPE: ClassVar[type[Architecture]] = Architecture
    RECIPE: ClassVar[Recipe] = Recipe()
    ESTIMATORS: ClassVar[tuple[str, ...]] = ("component",)
    CACHE_EVENTS: ClassVar[int] = 1024

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        if name is not None:
            NETWORKS[name] = cls
            cls.COORDINATES = COORDINATES.get(name) or cls.COORDINATES
            COORDINATES[name] = cls.COORDINATES

    def __init__(self, shape: Architecture, signature: Signature) -> None:
        super().__init__()
        self.cuts = JetCuts()
        self.signature = signature
        self.mixture_rows = Mixture.parameters(self.COORDINATES.DIMENSIONS) * shape.components

    @abstractmethod
    def predict(self, event: Tensor, jets: Tensor) -> Prediction:
        """Take ``signature.event_rows`` as (rows, N) and ``jet_rows`` as (rows, J, N)."""

    def estimate(self, estimator: str, prediction: Prediction) -> Tensor:
        """Return the vectors' rows by one of ``ESTIMATORS``, then any mass and radius."""
        heaviest = prediction.coordinates.decode(prediction.mixture.heaviest_mean())
        return cast(Tensor, with_masses(self.signature, heaviest))

    def jet_outputs(self, prediction: Prediction) -> dict[str, Tensor]:
        """Return each role's slot and probability, (1, N)."""
        outputs = {}
        for role in self.signature.roles:
            outputs[f"{role}_prob"], slot = prediction.jets[role].max(0, keepdim=True)
            outputs[f"{role}_index"] = slot.to(prediction.raw.dtype)
        return outputs

    def jet_posterior(self, prediction: Prediction) -> list[Tensor]:
        """Return the rows of the ``LEADING`` assignments, if the roles are chosen together."""
        return []

    def drawn_labels(self, event: Tensor, jets: Tensor, label: Tensor, uniform: Tensor) -> Tensor:
        """Return a draw of each role's slot, given a uniform number for each, (roles, N)."""
        chances = self.predict(event, jets).jets
        pairs = zip(self.signature.roles, uniform, strict=True)
        slots = torch.stack([(chances[role].cumsum(0) < number).sum(0) for role, number in pairs])
        return torch.where(slots < jets.shape[1], slots, NO_JET)

    def standardise(self, examples: Examples) -> None:
        """Fix the scales of the layers ``jet_extras`` and ``event_extras``, where they exist."""
        if self.signature.jet_extras:
            self._fit("jet_extras", examples.slots[:, examples.named_slots()["pt"] > 0])
        if self.signature.event_extras:
            self._fit("event_extras", examples.event)

    def _fit(self, kind: str, values: Tensor) -> None:
        layer: InputLayer = getattr(self, kind)
        layer.fit(self.extras(kind, values))

    def extras(self, kind: str, values: Tensor) -> Tensor:
        """Pick the "jet_extras" from the jets' rows, or the "event_extras" from the event's."""
        names = getattr(self.signature, kind)
        rows = self.signature.jet_rows if kind == "jet_extras" else self.signature.event_rows
        return values.narrow(0, rows.index(extra(names[0])), len(names))

    def loss(self, examples: Examples) -> Tensor:
        prediction = self.predict(examples.event, examples.slots)
        return self.density_loss(prediction, examples) + self.jet_loss(prediction, examples)

    def density_loss(self, prediction: Prediction, examples: Examples) -> Tensor:
        """The negative log likelihood, in the mixture's coordinates."""
        y, _ = prediction.coordinates.encode(examples.truth)
        return cast(Tensor, -prediction.mixture.log_prob(y))

    def jet_loss(self, prediction: Prediction, examples: Examples) -> Tensor:
        """The cross entropy of each role that is labelled."""
        total = torch.zeros_like(examples.weight)
        for role in self.signature.roles:
            chance, label = prediction.jets[role], examples.label[self.SIGNATURE.roles.index(role)]
            slots = torch.arange(len(chance), device=label.device).unsqueeze(1)
            chosen, none = (chance * (slots == label)).sum(0), (1 - chance.sum(0)).relu()
            right = torch.where(label == NO_JET, none, chosen)
            total = total - (right + 1e-6).log() * (label >= NO_JET)
        return total

    def flag_loss(self, flag: str, logit: Tensor, examples: Examples) -> Tensor:
        """The cross entropy of a flag, where it is labelled."""
        label = examples.label[self.SIGNATURE.flags.index(flag) - len(self.SIGNATURE.flags)]
        return nn.functional.softplus(torch.where(label > 0, -logit, logit)) * (label >= 0)

    def answers(self, event: Tensor, jets: Tensor, wanted: tuple[str, ...]) -> list[Tensor]:
        """Return one (rows, N) tensor for each wanted estimator, or for "posterior".

        An estimator's rows are ``signature.answer_rows``, with slots for jet indices. The
        posterior's are the coordinates' context, the raw mixture, ``signature.shared_rows`` and
        those of ``jet_posterior``.
        """
        prediction = self.predict(event, jets)
        outputs = {**prediction.scalars, **self.jet_outputs(prediction)}
        shared = [outputs[name] for name in self.signature.shared_rows]

        def answer(name: str) -> Tensor:
            if name != "posterior":
                return torch.cat((self.estimate(name, prediction), *shared))
            context = [row.expand(event.shape[1])[None] for row in prediction.coordinates.context]
            return torch.cat((*context, prediction.raw, *shared, *self.jet_posterior(prediction)))

        return [answer(name) for name in wanted]

    def point(self, event: Tensor, jets: Tensor) -> Tensor:
        answer = self.estimate(self.ESTIMATORS[0], self.predict(event, jets))
        return answer[: len(self.signature.vector_rows)]

    def forward(
        self, lepton: Tensor, jets: Tensor, met: Tensor, mask: Tensor, estimator: str | None = None
    ) -> Tensor:
        """Return the answer (N, rows) for the tensors of ``pad_events``."""
        event, rows = torch.cat((lepton, met), 1).T, len(self.signature.event_rows)
        event = nn.functional.pad(event, (0, 0, 0, rows - len(event)))  # conditions are optional
        slots = torch.where(mask.unsqueeze(-1), jets, 0).permute(2, 1, 0)
        return self.answers(event, slots, (estimator or self.ESTIMATORS[0],))[0].T
