"""Events with a fixed number of jet slots: for training, evaluation and the torch module."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from monster_hep.arrays import Array, namespace
from monster_hep.events.cleaning import MAX_JETS, Batch, clean
from monster_hep.events.flat import Events
from monster_hep.model.info import JetCuts
from monster_hep.model.signature import Signature

NO_JET, UNLABELLED = -1, -2

A = TypeVar("A", bound=Any)
B = TypeVar("B", bound=Any)


@dataclass(frozen=True)
class PaddedEvents(Generic[A]):
    """N clean events in GeV, as NumPy arrays or tensors; all zero where ``valid`` is false.

    The fields have events along their last axis, as networks take them. The properties, which
    are also its items, have events first.

    Attributes:
        signature: Names the rows.
        event: ``signature.event_rows``, (rows, N).
        slots: ``signature.jet_rows`` of the jets by falling pT, (rows, 10, N).
        truth: ``signature.vector_rows``, (rows, N); NaN where unknown.
        label: The slot of each role's jet, ``NO_JET`` or ``UNLABELLED``; then whether each flag
            is true, (roles + flags, N).
        weight: (N,).
        index: Each slot's index among the jets as passed, or -1, (10, N).
    """

    signature: Signature
    event: A
    slots: A
    truth: A
    label: A
    weight: A
    index: A

    @property
    def lepton(self) -> Any:
        """pt, eta, phi, mass and whether it is a muon, (N, 5)."""
        return self.event[: len(self.signature.lepton_rows)].T

    @property
    def jets(self) -> Any:
        """pt, eta, phi, mass, tag and any extras, (N, 10, 5 + extras)."""
        return self.slots.swapaxes(0, 2)

    @property
    def met(self) -> Any:
        """pt, phi, the resolution or 0, any extras, then any other conditions, (N, rows)."""
        return self.event[len(self.signature.lepton_rows) :].T

    @property
    def mask(self) -> Any:
        """True for a jet and false for padding, (N, 10)."""
        return self.index.T >= 0

    @property
    def valid(self) -> Any:
        """Whether the event can be reconstructed, (N,)."""
        return self.named_event()["lepton_pt"] > 0

    @property
    def jet_index(self) -> Any:
        """Each slot's index among the jets as passed, or -1, (N, 10)."""
        return self.index.T

    def __getitem__(self, item: int | slice) -> Any:
        return (self.lepton, self.jets, self.met, self.mask, self.valid, self.jet_index)[item]

    def named_event(self) -> dict[str, A]:
        """Views of the event's rows."""
        return dict(zip(self.signature.event_rows, self.event, strict=True))

    def named_slots(self) -> dict[str, A]:
        """Views of the jets' rows, each (10, N)."""
        return dict(zip(self.signature.jet_rows, self.slots, strict=True))

    def named_truth(self) -> dict[str, A]:
        """Views of the truth's rows."""
        return dict(zip(self.signature.vector_rows, self.truth, strict=True))

    @property
    def arrays(self) -> tuple[A, ...]:
        """Every field that holds events."""
        return self.event, self.slots, self.truth, self.label, self.weight, self.index

    def map(self, function: Callable[[A], B]) -> "PaddedEvents[B]":
        """Apply a function to each array."""
        return PaddedEvents(self.signature, *map(function, self.arrays))

    def take(self, events: Any) -> "PaddedEvents[A]":
        """The events at some positions."""
        return self.map(lambda array: array[..., events])

    @staticmethod
    def join(parts: "Sequence[PaddedEvents[A]]") -> "PaddedEvents[A]":
        """The events of several, in order."""
        xp, columns = namespace(parts[0].event), zip(*(part.arrays for part in parts), strict=True)
        return PaddedEvents(parts[0].signature, *(xp.concat(x, axis=-1) for x in columns))

    def slot_of(self, jet: Array) -> Array:
        """The slot that holds one jet of each event, given by its index as passed; or -1."""
        match = (self.index == jet) & (self.index >= 0)
        return np.where(match.any(0), match.argmax(0), NO_JET)


def in_order(one: A, other: A) -> tuple[A, A]:
    """Two alike roles' slots, with the harder jet first and a missing one last."""
    xp, swapped = namespace(one), (other >= 0) & ((one < 0) | (other < one))
    return xp.where(swapped, other, one), xp.where(swapped, one, other)


@np.errstate(all="ignore")
def pad(events: Events, signature: Signature, cuts: JetCuts) -> PaddedEvents[Array]:
    """Clean, cut, sort and pad every event."""
    cleaned, count = clean(Batch.of(events, signature), cuts), len(events)
    valid = (events.status == 0) & (cleaned.status == 0)
    cleaned.counts[~valid] = 0
    event, slots = cleaned.pad(np.arange(count), MAX_JETS)
    index = cleaned.index_as_passed(np.arange(MAX_JETS)[:, None].repeat(count, 1)).astype(np.int32)
    truth = list(events.true_rows(signature).values())
    weight = np.ones(count) if events.weight is None else events.weight
    # Without roles of its own, a method still has the leptonic b for its figures.
    roles = [events.truth.get(f"{role}_index") for role in signature.roles or ("b",)]
    padded = PaddedEvents(
        signature, np.where(valid, event, 0), slots, np.array(truth, "f4"), index, weight, index
    )
    labels = [np.full(count, UNLABELLED) if jet is None else padded.slot_of(jet) for jet in roles]
    if signature.alike:
        one, other = signature.alike
        labels[one], labels[other] = in_order(labels[one], labels[other])
    for flag in map(events.true_flag, signature.flags):
        labels.append(np.full(count, UNLABELLED) if flag is None else flag)
    return replace(padded, label=np.array(labels, np.int64))
