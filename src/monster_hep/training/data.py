"""From selected events to the padded tensors that a trainer takes."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from monster_hep.arrays import Array
from monster_hep.density.seen import is_held_out
from monster_hep.errors import InputError
from monster_hep.events.conditions import check_constants
from monster_hep.events.flat import Events
from monster_hep.events.padding import PaddedEvents, pad
from monster_hep.events.plausibility import check_sample
from monster_hep.io.plan import no_truth_for
from monster_hep.model.info import JetCuts
from monster_hep.model.signature import Signature, extra
from monster_hep.nn.base import Examples
from monster_hep.physics.kinematics import MAX_PT
from monster_hep.training.top_mass import simulated_masses

MIN_EVENTS = 20
_TRUTH_LIMITS = {"pt": MAX_PT, "eta": 12, "phi": 12, "mass": MAX_PT}


def select(examples: Examples, events: Tensor) -> Examples:
    """Return the events at some positions."""
    return examples.map(lambda part: part.index_select(-1, events))


def _with_extras(signature: Signature, events: Events) -> Signature:
    """The extra inputs are whatever was read, per jet or per event."""
    per_jet, per_event = (
        tuple(row.removeprefix(extra("")) for row in rows if row.startswith(extra("")))
        for rows in (events.jets, events.columns)
    )
    return replace(signature, flavour=True, jet_extras=per_jet, event_extras=per_event)


def collect(
    chunks: Iterable[Events], signature: Signature, cuts: JetCuts
) -> tuple[Examples, Array | None, Array]:
    """Return the sound events with truth, their numbers if all have one, and their top masses.

    Only the padded columns of each chunk are kept. Weights are scaled to a mean of one.
    """
    parts, numbers, masses = [], [], []
    for chunk in chunks:
        events = chunk.present()[0]
        for name in signature.lacking(events.truth) if events.truth else ():
            raise no_truth_for(name)
        constants, nothing = dict(events.constants), np.zeros(len(events))
        stated = constants.pop("top_mass", None)
        mass = (
            simulated_masses(events.truth.get("top_mass", nothing))
            if not stated
            else nothing + stated
        )
        events = replace(events, columns={**events.columns, "top_mass": mass})
        check_constants(constants, signature)
        check_sample(events, "GeV")
        padded = pad(events, _with_extras(signature, events), cuts)
        limits = [[_TRUTH_LIMITS[part]] for _, part in signature.vector_rows.values()]
        sound = padded.valid & (abs(padded.truth) < limits).all(0) & np.isfinite(padded.weight)
        parts.append(replace(padded, weight=padded.weight.astype(np.float32)).take(sound))
        masses.append(mass[sound])
        numbers.append(None if events.numbers is None else events.numbers[sound])
    if (count := sum(len(part.weight) for part in parts)) < MIN_EVENTS:
        raise InputError(
            f"only {count} events have a selected lepton and a true neutrino, and training "
            f"needs at least {MIN_EVENTS}: check the selection and truth with monster-hep inspect"
        )
    examples = PaddedEvents.join(parts).map(lambda x: torch.from_numpy(np.ascontiguousarray(x)))
    if (mean_weight := examples.weight.double().mean()) <= 0:
        raise InputError("the event weights must have a positive sum")
    known = [each for each in numbers if each is not None]
    joined = np.concatenate(known) if len(known) == len(parts) else None
    return (
        replace(examples, weight=(examples.weight / mean_weight).float()),
        joined,
        np.concatenate(masses),
    )


def split(examples: Examples, validation_fraction: float) -> tuple[Examples, Examples]:
    """Return training and validation events."""
    held_out = torch.from_numpy(is_held_out(examples, validation_fraction))
    if held_out.all() or not held_out.any():
        raise InputError(
            f"a validation_fraction of {validation_fraction} leaves one side of "
            f"{len(held_out)} events empty: use more events or another fraction"
        )
    return select(examples, (~held_out).nonzero()[:, 0]), select(examples, held_out.nonzero()[:, 0])
