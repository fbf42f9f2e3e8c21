"""Which events trained a model, so that it is never scored on them as if they were new."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from monster_hep.arrays import Array, Mask
from monster_hep.density import draws
from monster_hep.events.padding import PaddedEvents
from monster_hep.model.file import Model

_SPLIT_SEED = 1
_KEPT_KEYS = 16384


def is_held_out(events: PaddedEvents[Any], fraction: float) -> Mask:
    """Whether each event is for validation, which depends on its lepton's direction alone."""
    eta, phi = map(np.asarray, events.signature.direction(events.event))
    numbers = draws.uniform(draws.direction_keys(eta, phi), _SPLIT_SEED, 1, 1)
    return np.asarray(numbers[0, 0] < fraction)


def _keys(events: PaddedEvents[Any]) -> Array:
    """Directions tell events apart in any file, with any numbers, and under any energy scale."""
    signature, truth = events.signature, events.named_truth()
    true_etas = (truth[signature.vectors[name] + "eta"] for name in signature.named("vector"))
    keys: Array = np.zeros(len(events.weight), np.int64)
    for row in (*signature.direction(events.event), *true_etas):
        keys = draws.scramble(keys + np.ascontiguousarray(row).view(np.int32))
    return keys


@dataclass(frozen=True)
class TrainedEvents:
    """The least keys of each training's events, and the validation share that none of them saw."""

    keys: Array
    held_out: float

    @classmethod
    def of(cls, model: Model | None) -> "TrainedEvents":
        """Those that a model records."""
        stored = {} if model is None else model.tensors("trained/")
        return cls(stored.get("keys", np.zeros(0, np.int64)), float(stored.get("held_out", 1)))

    def tensors(self) -> dict[str, Array]:
        """For the model file."""
        return {"trained/keys": self.keys, "trained/held_out": np.array(self.held_out)}

    def adding(self, events: PaddedEvents[Any], held_out: float) -> "TrainedEvents":
        """These and some more."""
        keys = np.union1d(self.keys, np.unique(_keys(events))[:_KEPT_KEYS])
        return TrainedEvents(keys, min(self.held_out, held_out))

    def among(self, events: PaddedEvents[Any]) -> Mask:
        """The events that trained the model, or may have: of many, only a sample is recorded."""
        found = np.isin(_keys(events), self.keys)
        if len(self.keys) < _KEPT_KEYS or not found.any():
            return found
        return ~is_held_out(events, self.held_out)
