"""From selected objects to the padded tensors that a trainer takes."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from monster_hep.cleaning import MAX_PT, JetCuts
from monster_hep.columnar.adapter import Adapter, Needs
from monster_hep.columnar.columns import filled
from monster_hep.columnar.objects import Objects
from monster_hep.columnar.vectors import four_vectors
from monster_hep.errors import InputError
from monster_hep.nn import draws
from monster_hep.nn.base import NO_B_JET, UNLABELLED, Examples
from monster_hep.padding import pad_usable, slot_of

MIN_EVENTS = 20
_SPLIT_SEED = 1


def _needs_of(objects: Objects) -> Needs:
    """Sort the extra inputs into those with a value per jet and those with one per event."""
    per_jet = tuple(name for name, values in objects.extras.items() if values.ndim > 1)
    return Needs(True, per_jet, tuple(name for name in objects.extras if name not in per_jet))


def _examples_of(objects: Objects, cuts: JetCuts) -> tuple[Examples, Tensor | None]:
    if objects.truth is None:
        raise InputError("training needs the true neutrino: name it, as in --truth GenNu")
    adapter = Adapter(objects.arguments(), _needs_of(objects))
    rows, event, jets, index = pad_usable(adapter, cuts)
    truth = np.stack(four_vectors(objects.truth, "truth")[:3])[:, rows].astype(np.float32)
    weight = np.ones(len(rows)) if objects.weight is None else filled(objects.weight, np.nan)[rows]
    label = np.full(len(rows), UNLABELLED)
    if objects.leptonic_b is not None:
        label = slot_of(filled(objects.leptonic_b, NO_B_JET)[rows], index)
    sound = (truth[0] > 0) & (truth[0] < MAX_PT) & (abs(truth[1:]) < 12).all(0)
    sound = np.flatnonzero(sound & np.isfinite(weight))
    parts = (event, jets, truth, label, weight.astype(np.float32))
    numbers = adapter.event_numbers(rows[sound])
    examples = Examples(*map(torch.from_numpy, parts)).select(torch.from_numpy(sound))
    return examples, None if numbers is None else torch.from_numpy(numbers)


def collect(chunks: Iterable[Objects], cuts: JetCuts) -> tuple[Examples, Tensor | None, Needs]:
    """Return the sound events with truth, their numbers if all have one, and their extra inputs.

    Only the padded columns of each chunk are kept. Weights are scaled to a mean of one.
    """
    parts, needs = [], Needs()
    for objects in chunks:
        parts.append(_examples_of(objects, cuts))
        needs = _needs_of(objects)
    if (events := sum(len(part.weight) for part, _ in parts)) < MIN_EVENTS:
        raise InputError(
            f"only {events} events have a selected lepton and one true neutrino, and training "
            f"needs at least {MIN_EVENTS}: check the selection and truth with monster-hep inspect"
        )
    columns = zip(*(part for part, _ in parts), strict=True)
    examples = Examples(*(torch.cat(column, -1) for column in columns))
    if (mean_weight := examples.weight.double().mean()) <= 0:
        raise InputError("the event weights must have a positive sum")
    numbers = [numbers for _, numbers in parts if numbers is not None]
    joined = torch.cat(numbers) if len(numbers) == len(parts) else None
    return examples._replace(weight=(examples.weight / mean_weight).float()), joined, needs


def split(examples: Examples, validation_fraction: float) -> tuple[Examples, Examples]:
    """Return training and validation events. An event's side depends on its lepton alone."""
    keys = draws.direction_keys(examples.event[1], examples.event[2])
    held_out = draws.uniform(keys, _SPLIT_SEED, 1)[0, 0] < validation_fraction
    if held_out.all() or not held_out.any():
        raise InputError(
            f"a validation_fraction of {validation_fraction} leaves one side of "
            f"{len(held_out)} events empty: use more events or another fraction"
        )
    return examples.select((~held_out).nonzero()[:, 0]), examples.select(held_out.nonzero()[:, 0])
