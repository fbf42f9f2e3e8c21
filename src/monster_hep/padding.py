"""Events as padded tensors, for those who run the torch module themselves."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from monster_hep import engine, modelfile
from monster_hep.batch import MAX_JETS
from monster_hep.cleaning import JetCuts, clean
from monster_hep.columnar import buffers
from monster_hep.columnar.adapter import Adapter
from monster_hep.kinematics import Array


class PaddedEvents(NamedTuple):
    """One row per input event, in GeV; all zero where ``valid`` is false.

    Attributes:
        lepton: pt, eta, phi, mass and whether it is a muon, (N, 5).
        jets: pt, eta, phi, mass, tag and any extras, by falling pT, (N, 10, 5 + extras).
        met: pt, phi, the resolution or 0, and any extras, (N, 3 + extras).
        mask: True for a jet and false for padding, (N, 10).
        valid: Whether the event can be reconstructed, (N,).
        jet_index: Each slot's index among the jets as passed, or -1, (N, 10).
    """

    lepton: Tensor
    jets: Tensor
    met: Tensor
    mask: Tensor
    valid: Tensor
    jet_index: Tensor


def pad_usable(adapter: Adapter, cuts: JetCuts) -> tuple[Array, Array, Array, Array]:
    """Return, for the sound events, their rows, a network's two inputs, and the jets' indices."""
    with np.errstate(all="ignore"):
        batch, _, usable = adapter.read(slice(0, adapter.length))
        cleaned = clean(batch, cuts, adapter.units)
    sound = np.flatnonzero(cleaned.status == 0)
    slots = np.broadcast_to(np.arange(MAX_JETS)[:, None], (MAX_JETS, len(batch.counts)))
    index = cleaned.index_as_passed(slots)[:, sound]
    return buffers.positions(usable, np)[sound], *cleaned.pad(sound, MAX_JETS), index


def slot_of(jet: Array, index: Array) -> Array:
    """Return the slot that holds one jet of each event, or -1; ``index`` is ``pad_usable``'s."""
    match = (index == jet) & (index >= 0)
    return np.where(match.any(0), match.argmax(0), -1)


def pad_events(
    lepton: Any,
    jets: Any,
    met: Any,
    *,
    btag: Any,
    units: str = "GeV",
    model: Any = "default",
    **optional: Any,
) -> PaddedEvents:
    """Clean, cut, sort and pad events as the reconstructor does for ``model``.

    The other arguments are the reconstructor's. ``reco.module()(*padded[:4])`` gives its answer.
    """
    info = modelfile.load(model).info
    arguments = {"lepton": lepton, "jets": jets, "met": met, "btag": btag, **optional}
    adapter = Adapter(arguments, replace(engine.needs_of(info), flavour=True), units)
    rows, event, slots, index = pad_usable(adapter, engine.cuts_of(info))
    valid = np.zeros(adapter.length, bool)
    valid[rows] = True
    event, slots, index = (
        torch.from_numpy(buffers.spread(x.T, valid, np)) for x in (event, slots, index + 1)
    )
    return PaddedEvents(
        event[:, :5], slots, event[:, 5:], index > 0, torch.from_numpy(valid), index - 1
    )
