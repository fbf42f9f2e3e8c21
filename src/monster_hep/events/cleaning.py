"""Judging each event and choosing its jets. Runs on NumPy arrays, or on tensors on a GPU."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from monster_hep.arrays import Array, Elementwise, Mask, columns_at, namespace
from monster_hep.errors import InputError
from monster_hep.events.flat import Events, Status
from monster_hep.model.info import JetCuts
from monster_hep.model.signature import LEPTON_PREFIXES, Signature
from monster_hep.physics.kinematics import MAX_PT, delta_phi

MAX_JETS = 10
LEPTON_JET_DISTANCE = 0.4

_RUN_COST = 300
"""Starting a run of a network costs about as much as assigning the jets of so many 4-jet events."""
_RADIUS_PER_VARIANCE = 0.3  # fitted on smeared training events; a point follows noisy MET in part
_FINITE = float(np.finfo(np.float32).max)
# The lowest and highest sane values. Rounding can leave a mass slightly negative.
_LEPTON = {"pt": (1, MAX_PT), "eta": (-6, 6), "phi": (-20, 20), "mass": (-1, 20)}
_JET = {"pt": (0, MAX_PT), "eta": (-10, 10), "phi": (-20, 20), "mass": (-1, MAX_PT), "btag": (0, 1)}
_RULES = {
    **{name: (*ends, Status.BAD_JET) for name, ends in _JET.items()},
    **{
        prefix + name: (*ends, Status.BAD_LEPTON)
        for prefix in LEPTON_PREFIXES
        for name, ends in _LEPTON.items()
    },
    "met_pt": (0, MAX_PT, Status.BAD_MET),
    "met_phi": (-20, 20, Status.BAD_MET),
    "met_resolution": (0, MAX_PT, Status.BAD_RESOLUTION),
}


@dataclass(frozen=True, slots=True)
class Batch:
    """M events as a model takes them, in float32.

    Attributes:
        event: ``signature.event_rows``, (rows, M).
        jets: ``signature.jet_rows`` of all T jets, (rows, T + 1). The last column is an empty
            jet, which padding points to.
        counts: Jets per event, (M,).
        numbers: Event numbers as int64, (M,), if they were given.
    """

    signature: Signature
    event: Array
    jets: Array
    counts: Array
    numbers: Array | None

    @classmethod
    def of(cls, events: Events, signature: Signature) -> "Batch":
        """Take what a model reads of some events."""
        xp, rows = events.xp, signature.event_rows
        for name in signature.needed_rows.difference(events.columns, events.jets):
            raise InputError(f"the model needs {name}, which the layout does not give")
        event = xp.zeros((len(rows), len(events)), np.float32)
        for row, name in enumerate(rows):
            if (values := events.columns.get(name, events.constants.get(name))) is None:
                continue
            if name != "met_resolution":
                event[row] = values
            elif name in signature.conditions:
                event[row] = xp.fmax(values, 0)  # an event that lacks one is answered without it
        jets = xp.empty((len(signature.jet_rows), len(events.jets["pt"]) + 1), np.float32)
        for row, name in enumerate(signature.jet_rows):
            jets[row, :-1] = events.jets[name]
        jets[:, -1] = 0
        return cls(signature, event, jets, events.counts, events.numbers)

    def row(self, name: str) -> Array:
        """A view of one row of ``event``."""
        row: Array = self.event[self.signature.event_rows.index(name)]
        return row

    def direction(self) -> tuple[Array, Array]:
        """As ``Signature.direction``."""
        return self.signature.direction(self.event)


@dataclass(frozen=True, slots=True)
class Cleaned:
    """A batch with a verdict on each event and a list of the jets that the model sees.

    Attributes:
        status: A ``Status`` per event.
        kept: Columns of ``batch.jets``, by event and falling pT, then the empty jet's.
        keeps_all: Whether those are all the columns, in their order.
        starts: Where each event begins in ``kept``.
        counts: How many of its jets are used.
        unseen_variance: Of each MET component, beyond what the model can be told.
    """

    batch: Batch
    status: Array
    kept: Array
    keeps_all: bool
    starts: Array
    counts: Array
    unseen_variance: Array | None

    def pad(self, events: Array, width: int) -> tuple[Array, Array]:
        """Return a model's inputs for some events: (rows, N) and (rows, width, N)."""
        xp = namespace(events)
        slots, counts = xp.arange(width, device=events.device)[:, None], self.counts[events]
        position = self.starts[events] + slots
        if xp is not np or counts.min(initial=width) < width:
            position = xp.where(slots < counts, position, len(self.kept) - 1)
        position = position.reshape(-1)
        jets = columns_at(self.batch.jets, position if self.keeps_all else self.kept[position])
        return columns_at(self.batch.event, events), jets.reshape(len(jets), width, len(events))

    def index_as_passed(self, slot: Array) -> Array:
        """Turn a slot of each event into an index among the caller's jets; -1 if it is empty."""
        xp = namespace(slot)
        filled = (slot >= 0) & (slot < self.counts)
        first = xp.cumsum(self.batch.counts, 0) - self.batch.counts
        index: Array = self.kept[xp.where(filled, self.starts + slot, -1)] - first
        index[~filled] = -1
        return index

    def restore_indices(self, values: Array, names: Sequence[str]) -> None:
        """Do that in place to the named rows of floats that are jets' slots."""
        xp, jets = namespace(values), self.batch.signature.named("jet")
        for row in (row for row, name in enumerate(names) if name in jets):
            values[row] = self.index_as_passed(xp.astype(values[row], xp.int64))

    def groups(self, wanted: Mask, size: int, undivided: int) -> Iterator[tuple[Array, int]]:
        """Yield the wanted events in runs of similar jet count, each with the width it needs.

        A run has at most ``size`` events. No more than ``undivided`` are one run.
        """
        xp = namespace(wanted)
        events, power = xp.nonzero(wanted)[0], min(max(len(self.batch.signature.roles), 1), 3)
        if 0 < len(events) <= min(undivided, size):
            yield events, max(int(self.counts[events].max()), 1)
            return
        counts = xp.astype(self.counts[events], xp.int8)
        order = xp.argsort(-counts, stable=True)
        events, starts = events[order], _runs(xp.bincount(counts).tolist(), power, size)
        widths = counts[order[starts[:-1]]].tolist()
        for (start, stop), width in zip(pairwise(starts), widths, strict=True):
            yield events[start:stop], max(width, 1)


def _runs(events_by_count: list[int], power: int, size: int) -> list[int]:
    """Where runs start and end, from the most jets down, if the work grows as a power of those.

    Events join a wider run only if padding them costs less than a run of their own.
    """
    bands: list[list[int]] = []
    for count, events in reversed(list(enumerate(events_by_count))):
        if bands and events * (bands[-1][0] ** power - count**power) < _RUN_COST * 4**power:
            bands[-1][1] += events
        elif events:
            bands.append([count, events])
    edges = [0]
    for _, events in bands:
        start, parts = edges[-1], -(-events // size)
        edges += [start + events * (part + 1) // parts for part in range(parts)]
    return edges


@lru_cache(maxsize=64)
def _rules(rows: tuple[str, ...]) -> tuple[Array, list[int]]:
    found = [_RULES.get(row, (-_FINITE, _FINITE, Status.BAD_EXTRA)) for row in rows]
    ends = np.array([rule[:2] for rule in found], np.float32).T[..., None]
    return ends, [int(rule[2]) for rule in found]


def limits(rows: tuple[str, ...]) -> Array:
    """The lowest and the highest sane value of each of some rows, (2, rows, 1)."""
    return _rules(rows)[0]


def judge(values: Array, rows: tuple[str, ...]) -> Array:
    """Return a status for each column of some named rows: that of the first one out of bounds."""
    xp, (ends, causes) = namespace(values), _rules(rows)
    low, high = xp.asarray(ends, device=values.device)
    sane = (values >= low) & (values <= high)
    status: Array = xp.zeros(values.shape[1], dtype=xp.uint8, device=values.device)
    if not sane.all():
        for row in reversed(range(len(rows))):
            status[~sane[row]] = causes[row]
    return status


def _judge_jets(batch: Batch, jets: Mapping[str, Array], parent: Array, status: Array) -> None:
    xp, tag = namespace(parent), jets["btag"]
    if not (is_tag := (tag == 0) | (tag == 1)).all():
        wrong = (jets["pt"] != 0) & ~is_tag & xp.isfinite(tag)
        if wrong.any():
            raise InputError(
                f"btag must be true or false (or 1 or 0) for each jet, but holds "
                f"{float(tag[wrong][0]):g}: compare a score or working-point bin with its "
                "threshold, as in btag=jets.btagDeepFlavB > 0.3"
            )
    verdict = judge(batch.jets[:, :-1], batch.signature.jet_rows)
    if verdict.any():
        bad = (verdict != 0) & (jets["pt"] != 0) & (status[parent] == 0)
        status[parent[bad]] = verdict[bad]


def _clip_resolution(batch: Batch) -> Array | None:
    if not (row := batch.row("met_resolution")).any():
        return None
    row[...], unseen = within_range(row, batch.signature)
    return unseen if unseen.any() else None


def within_range(resolution: Elementwise, signature: Signature) -> tuple[Elementwise, Elementwise]:
    """Return the nearest MET resolution that a model knows, and the variance that this hides."""
    low, high = signature.conditions["met_resolution"]
    unseen = (resolution * resolution - high * high).clip(0)
    return resolution.clip(low, high) * (resolution > 0), unseen


def widened(radius: Elementwise, unseen_variance: Any) -> Elementwise:
    """A radius that allows for that variance."""
    result: Elementwise = (radius**2 + _RADIUS_PER_VARIANCE * unseen_variance) ** 0.5
    return result


def passes_jet_cuts(
    jets: Mapping[str, Elementwise], leptons: list[tuple[Elementwise, Elementwise]], cuts: JetCuts
) -> Elementwise:
    """Whether each jet passes the cuts and lies clear of its event's leptons, (eta, phi) each."""
    passes: Elementwise = (jets["pt"] > cuts.jet_min_pt) & (abs(jets["eta"]) < cuts.jet_max_eta)
    for eta, phi in leptons:
        distance2 = (jets["eta"] - eta) ** 2 + delta_phi(jets["phi"], phi) ** 2
        passes &= distance2 > LEPTON_JET_DISTANCE**2
    return passes


def clean(batch: Batch, cuts: JetCuts) -> Cleaned:
    """Judge each event by itself, then cut, sort and truncate its jets."""
    xp, signature = namespace(batch.event), batch.signature
    device, events = batch.event.device, len(batch.counts)
    parent = xp.repeat(xp.arange(events, device=device), batch.counts)
    jets = dict(zip(signature.jet_rows, batch.jets[:, :-1], strict=True))
    status = judge(batch.event, signature.event_rows)
    if signature.charge and signature.leptons == 2:
        alike = batch.row("lepton_charge") * batch.row("lepton2_charge") >= 0
        status[alike & (status == 0)] = int(Status.SAME_CHARGE)
    _judge_jets(batch, jets, parent, status)

    leptons = [
        (batch.row(f"{prefix}eta")[parent], batch.row(f"{prefix}phi")[parent])
        for prefix in signature.lepton_prefixes
    ]
    kept = xp.nonzero(passes_jet_cuts(jets, leptons, cuts))[0]
    pt, counts, keeps_all = jets["pt"], xp.astype(batch.counts, xp.int64), len(kept) == len(parent)
    if not keeps_all:
        parent, pt = parent[kept], pt[kept]
        counts = xp.bincount(parent, minlength=events)
    if ((pt[1:] > pt[:-1]) & (parent[1:] == parent[:-1])).any():
        # The bits of a positive float rise with its value, so one integer orders event, then pT.
        key = (parent << 32) - pt.view(xp.int32)
        kept, keeps_all = kept[xp.argsort(key, stable=True)], False
    empty_jet = xp.full((1,), batch.jets.shape[1] - 1, dtype=kept.dtype, device=device)
    starts = xp.cumsum(counts, 0) - counts
    counts[counts > MAX_JETS] = MAX_JETS
    kept = xp.concat((kept, empty_jet))
    return Cleaned(batch, status, kept, keeps_all, starts, counts, _clip_resolution(batch))
