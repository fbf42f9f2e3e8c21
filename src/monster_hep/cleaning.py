"""Judging each event and choosing its jets. Runs on NumPy arrays, or on tensors on a GPU."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from monster_hep.batch import (
    EVENT_ROWS,
    JET_ROWS,
    MAX_JETS,
    MET_RESOLUTION_RANGE,
    Batch,
    Status,
    namespace,
)
from monster_hep.errors import InputError
from monster_hep.kinematics import Array, delta_phi

MAX_PT = 7000.0
"""The beam energy: no object has more."""
LEPTON_JET_DISTANCE = 0.4

# Lowest and highest sane pt, eta, phi and mass. Rounding can leave a mass slightly negative.
_LEPTON_LIMITS = np.array([[1, -6, -20, -1], [MAX_PT, 6, 20, 20]], np.float32)[..., None]
_JET_LIMITS = np.array([[0, -10, -20, -1], [MAX_PT, 10, 20, MAX_PT]], np.float32)[..., None]
_MET_LIMITS = np.array([[0, -20], [MAX_PT, 20]], np.float32)[..., None]


@dataclass(frozen=True, slots=True)
class JetCuts:
    """The jets a model was trained with, and so the only ones it is shown."""

    min_pt: float = 25.0
    max_eta: float = 2.5


@dataclass(frozen=True, slots=True)
class Cleaned:
    """A batch with a verdict on each event and a list of the jets that the model sees.

    Attributes:
        status: A ``Status`` per event.
        kept: Columns of ``batch.jets``, by event and falling pT, then the empty jet's.
        starts: Where each event begins in ``kept``.
        counts: How many of its jets are used.
    """

    batch: Batch
    status: Array
    kept: Array
    starts: Array
    counts: Array

    def pad(self, events: Array, width: int) -> tuple[Array, Array]:
        """Return a model's inputs for some events: (rows, N) and (rows, width, N)."""
        xp = namespace(events)
        slots = xp.arange(width, device=events.device)[:, None]
        position = xp.where(slots < self.counts[events], self.starts[events] + slots, -1)
        jets = xp.take(self.batch.jets, self.kept[position.reshape(-1)], axis=1)
        event = xp.take(self.batch.event, events, axis=1)
        return event, jets.reshape(len(jets), width, len(events))

    def index_as_passed(self, slot: Array) -> Array:
        """Turn a slot of each event into an index among the caller's jets; -1 if it is empty."""
        xp = namespace(slot)
        filled = slot < self.counts
        first = xp.cumsum(self.batch.counts, 0) - self.batch.counts
        return xp.where(filled, self.kept[xp.where(filled, self.starts + slot, -1)] - first, -1)

    def groups(self, wanted: Array, size: int) -> Iterator[tuple[Array, int]]:
        """Yield the wanted events in runs of similar jet count, each with the width it needs."""
        xp = namespace(wanted)
        events = xp.nonzero(wanted)[0]
        counts = xp.astype(self.counts[events], xp.int8)
        order = xp.flip(xp.argsort(counts, stable=True))
        events = events[order]
        for run, width in enumerate(counts[order[::size]].tolist()):
            yield events[run * size : (run + 1) * size], max(width, 1)


def _within(values: Array, limits: Array) -> Array:
    low, high = namespace(values).asarray(limits, device=values.device)
    return ((values >= low) & (values <= high)).all(0)


def judge_lepton_and_met(lepton: Array, met: Array) -> Array:
    """Return a status for each column of (pt, eta, phi, mass) and (pt, phi)."""
    xp = namespace(lepton)
    status = xp.zeros(lepton.shape[1], dtype=xp.uint8, device=lepton.device)
    status[~_within(met, _MET_LIMITS)] = int(Status.BAD_MET)
    status[~_within(lepton, _LEPTON_LIMITS)] = int(Status.BAD_LEPTON)
    return status


def _events_with(flags: Array, parent: Array, events: int) -> Array:
    xp = namespace(flags)
    found = xp.zeros(events, dtype=xp.bool, device=flags.device)
    found[parent[flags]] = True
    return found


def refuse_wrong_units(
    lepton_pt: Array, other_pt: Array, parent: Array, units: str, others: str = "all its jets"
) -> None:
    """Raise if any one event has its lepton and all the others a thousand times off."""
    in_gev = units.lower() == "gev"
    low, high = (MAX_PT, 1000 * MAX_PT) if in_gev else (0.0, 1.0)
    real = other_pt != 0
    plausible = real & ~((other_pt > low) & (other_pt < high))
    suspect = (lepton_pt > low) & (lepton_pt < high) & _events_with(real, parent, len(lepton_pt))
    if (suspect & ~_events_with(plausible, parent, len(lepton_pt))).any():
        found, actual = ("above 7,000", "MeV") if in_gev else ("below 1,000", "GeV")
        raise InputError(
            f"an event has its lepton and {others} {found} in pt, so the input is in {actual}, "
            f"not {units}: pass units='{actual}'"
        )


def _judge(batch: Batch, parent: Array, units: str) -> Array:
    xp = namespace(parent)
    event, jets = batch.event, batch.jets[:, :-1]
    status = judge_lepton_and_met(event[:4], event[5:7])
    if status.any():
        refuse_wrong_units(event[0], jets[0], parent, units)

    def flag(bad: Array, cause: Status) -> None:
        status[bad & (status == 0)] = int(cause)

    tag = jets[4]
    is_tag = (tag == 0) | (tag == 1)
    sane = _within(jets[:4], _JET_LIMITS) & is_tag
    if not sane.all():
        real = jets[0] != 0
        wrong = real & ~is_tag & xp.isfinite(tag)
        if wrong.any():
            raise InputError(
                f"btag must be true or false (or 1 or 0) for each jet, but holds "
                f"{float(tag[wrong][0]):g}: compare a score or working-point bin with its "
                "threshold, as in btag=jets.btagDeepFlavB > 0.3"
            )
        flag(_events_with(real & ~sane, parent, len(status)), Status.BAD_JET)
    if event[7].any():
        low, high = MET_RESOLUTION_RANGE
        flag(~((event[7] == 0) | ((event[7] >= low) & (event[7] <= high))), Status.BAD_RESOLUTION)
    if len(event) > len(EVENT_ROWS):
        flag(~xp.isfinite(event[len(EVENT_ROWS) :]).all(0), Status.BAD_EXTRA)
    if len(jets) > len(JET_ROWS):
        broken = (jets[0] != 0) & ~xp.isfinite(jets[len(JET_ROWS) :]).all(0)
        flag(_events_with(broken, parent, len(status)), Status.BAD_EXTRA)
    return status


def passes_jet_cuts(jets: Array, lepton_eta: Array, lepton_phi: Array, cuts: JetCuts) -> Array:
    """Whether each jet (pt, eta, phi, ...) passes the cuts and lies clear of its event's lepton."""
    distance2 = (jets[1] - lepton_eta) ** 2 + delta_phi(jets[2], lepton_phi) ** 2
    accepted = (jets[0] > cuts.min_pt) & (abs(jets[1]) < cuts.max_eta)
    return accepted & (distance2 > LEPTON_JET_DISTANCE**2)


def clean(batch: Batch, cuts: JetCuts, units: str = "GeV") -> Cleaned:
    """Judge each event by itself, then cut, sort and truncate its jets."""
    xp = namespace(batch.event)
    device, events = batch.event.device, len(batch.counts)
    parent = xp.repeat(xp.arange(events, device=device), batch.counts)
    status = _judge(batch, parent, units)

    lepton_eta, lepton_phi = xp.take(batch.event[1:3], parent, axis=1)
    kept = xp.nonzero(passes_jet_cuts(batch.jets[:, :-1], lepton_eta, lepton_phi, cuts))[0]
    if len(kept) < len(parent):
        parent = parent[kept]
    # The bits of a positive float rise with its value, so one integer orders event, then pT.
    key = (parent << 32) - batch.jets[0][kept].view(xp.int32)
    if (key[1:] < key[:-1]).any():
        kept = kept[xp.argsort(key, stable=True)]
    counts = xp.bincount(parent, minlength=events)
    empty_jet = xp.full((1,), batch.jets.shape[1] - 1, dtype=kept.dtype, device=device)
    starts = xp.cumsum(counts, 0) - counts
    counts[counts > MAX_JETS] = MAX_JETS
    return Cleaned(batch, status, xp.concat((kept, empty_jet)), starts, counts)
