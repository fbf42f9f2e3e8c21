"""Events as named flat arrays: what goes into a method, and what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from monster_hep.arrays import Array, Mask, Numbers, Positions, namespace
from monster_hep.events import buffers
from monster_hep.model.signature import Signature
from monster_hep.physics.kinematics import Momentum, mass_of
from monster_hep.physics.truth import is_on_shell


class Status(IntEnum):
    """Why an event has, or lacks, an answer."""

    OK = 0
    NO_LEPTON = 1
    NO_MET = 2
    BAD_LEPTON = 3
    BAD_MET = 4
    BAD_JET = 5
    BAD_RESOLUTION = 6
    BAD_EXTRA = 7
    BAD_ANSWER = 8
    SAME_CHARGE = 9
    NO_SOLUTION = 10


def masses_of(signature: Signature, rows: Mapping[str, Any]) -> dict[str, Any]:
    """A signature's outputs of the kind "mass", as its vectors' rows give them."""
    massive = [Momentum.of(rows, signature.vectors[k]) for k in signature.named("massive_vector")]
    return {name: mass_of(*massive) for name in signature.named("mass")}


def with_masses(signature: Signature, vectors: Numbers) -> Numbers:
    """Return the vectors' rows, then the masses that follow from them."""
    masses = masses_of(signature, dict(zip(signature.vector_rows, vectors, strict=True)))
    rows = [mass[None] for mass in masses.values()]
    return namespace(vectors).concat((vectors, *rows)) if rows else vectors


@dataclass(frozen=True)
class Events:
    """N events in GeV, not yet checked or cleaned.

    Attributes:
        status: Whether each has its leptons and MET.
        columns: A value per event, by the names of ``Signature.event_rows``.
        jets: A value per jet, by the names of ``Signature.jet_rows``.
        counts: Jets per event.
        constants: Conditions that are the same for all.
        numbers: Event numbers, as int64.
        truth: ``VECTOR_pt`` and so on, NaN where unknown; ``ROLE_index``, -1 for no jet;
            the true ``top_mass``; and ``decay``, as ``GeneratorRecord`` gives it.
        weight: Event weights.
    """

    status: Array
    columns: Mapping[str, Array]
    jets: Mapping[str, Array]
    counts: Array
    constants: Mapping[str, float] = field(default_factory=dict)
    numbers: Array | None = None
    truth: Mapping[str, Array] = field(default_factory=dict)
    weight: Array | None = None

    units = "GeV"

    @classmethod
    def none(cls, signature: Signature) -> "Events":
        """No events, with every row that a signature reads."""
        nothing = np.zeros(0, np.int64)
        columns, jets = (
            dict.fromkeys(x, nothing) for x in (signature.event_rows, signature.jet_rows)
        )
        return cls(nothing, columns, jets, nothing, numbers=nothing)

    def __len__(self) -> int:
        return len(self.status)

    @property
    def xp(self) -> Any:
        """NumPy, or CuPy for events on the GPU."""
        return np if isinstance(self.status, np.ndarray) else import_module("cupy")

    @cached_property
    def starts(self) -> Array:
        """Where each event's jets begin."""
        starts: Array = self.counts.cumsum() - self.counts
        return starts

    def true_rows(self, signature: Signature) -> dict[str, Array]:
        """The truth, named like a result's vector rows."""
        unknown = np.full(len(self), np.nan)
        rows = signature.vector_rows.items()
        return {row: self.truth.get(f"{vector}_{part}", unknown) for row, (vector, part) in rows}

    def true_flag(self, name: str) -> Array | None:
        """Whether a statement is true of each event, if that is known."""
        if name != "on_shell" or "neutrino_pt" not in self.truth:
            return self.truth.get(name)
        pair = Momentum.of(self.columns, "lepton_"), Momentum.of(self.truth, "neutrino_")
        return is_on_shell(*pair) & (self.truth.get("decay", 0) == 0)

    def has_truth(self, signature: Signature) -> Mask:
        """Which events have the truth of a signature's vectors; of the tops, if any has."""
        signature = signature.only_neutrinos() if signature.lacking(self.truth) else signature
        return np.asarray(np.isfinite(list(self.true_rows(signature).values())).all(0))

    def read(self, rows: Positions) -> "Events":
        """Some of the events."""
        counts = self.counts[rows]
        at = buffers.items(self.starts[rows], counts, self.xp) if self.jets else rows
        return Events(
            self.status[rows],
            {name: values[rows] for name, values in self.columns.items()},
            {name: values[at] for name, values in self.jets.items()},
            counts,
            self.constants,
            None if self.numbers is None else self.numbers[rows],
            {name: values[rows] for name, values in self.truth.items()},
            None if self.weight is None else self.weight[rows],
        )

    def present(self) -> tuple["Events", Positions]:
        """The events that have their leptons and MET, and their places."""
        if not self.status.any():
            return self, slice(0, len(self))
        rows = self.xp.nonzero(self.status == 0)[0]
        return self.read(rows), rows


class EventSource(Protocol):
    """``Events``, or the arguments of a call, which become ``Events`` a run at a time."""

    units: str

    def __len__(self) -> int: ...

    @property
    def xp(self) -> Any: ...

    @property
    def constants(self) -> Mapping[str, float]: ...

    @property
    def numbers(self) -> Array | None: ...

    def read(self, rows: slice) -> Events: ...


@dataclass(frozen=True, slots=True)
class FlatResult:
    """One row per input event: named columns, zero where invalid, and each row's ``Status``."""

    columns: dict[str, Array]
    status: Array
    signature: Signature

    @classmethod
    def of(cls, rows: Mapping[str, Array], status: Array, signature: Signature) -> "FlatResult":
        """From the rows of an answer."""
        columns = {name: rows[name] for name in signature.answer_rows}
        for role in signature.roles:
            name = f"{role}_index"
            columns[name] = np.where(status == 0, columns[name], -1).astype(np.int32)
        like = columns[signature.answer_rows[0]]
        full = {k: columns[k] if k in columns else np.zeros_like(like) for k in signature.fields}
        return cls(full, status, signature)

    @property
    def valid(self) -> Mask:
        """Whether each event has an answer."""
        valid: Mask = self.status == 0
        return valid

    def take(self, rows: Array) -> "FlatResult":
        """The answers at some rows."""
        columns = {name: values[rows] for name, values in self.columns.items()}
        return FlatResult(columns, self.status[rows], self.signature)

    def vector(self, name: str) -> Momentum:
        """One of the vectors."""
        return Momentum.of(self.columns, self.signature.vectors[name])

    def counts(self) -> dict[str, int]:
        """Return the number of events with each status, by its lower-case name."""
        totals = np.bincount(self.status, minlength=len(Status)).tolist()
        return {status.name.lower(): totals[status] for status in Status}
