"""A generator record's particles, and who came from whom."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from monster_hep.arrays import Array, Column, scatter

B, TOP, WS = 5, 6, (24, 34)


class Particles:
    """The particles of a run of events.

    They are addressed by their place in the flat buffers. One more place, -1, stands for
    "no particle": it has no identity and is its own mother.

    Args:
        columns: pt, eta, phi, pdg_id, status and mother; perhaps mass and NanoAOD's flags; and
            for a filtered list each particle's ``number`` in the whole record, counted from 1.
    """

    def __init__(self, columns: Mapping[str, Column]) -> None:
        self.pdg = columns["pdg_id"]
        self.values = {name: column.beside(self.pdg) for name, column in columns.items()}
        self.rows, self.events = self.pdg.rows, len(self.pdg)
        self.identity = np.append(self.pdg.values, 0)
        self.kind = np.abs(self.identity)
        counts = np.diff(self.pdg.lists)[self.rows]
        self.is_filtered = bool((self.values["mother"] >= counts).any())
        if "number" in self.values:
            numbers = self.values["number"]
            self.is_filtered |= bool((numbers > counts).any() and numbers.any())

    @cached_property
    def _numbered(self) -> Array:
        return np.asarray((self.rows << 32) + self.values["number"].astype(np.int64))

    def mother(self, particles: Array) -> Array:
        """The place of each one's mother."""
        if not len(particles):
            return particles
        rows, mothers = self.rows[particles], self.values["mother"][particles]
        if self.is_filtered and "number" in self.values:
            wanted = (rows << 32) + mothers + 1
            mothers = np.searchsorted(self._numbered, wanted).clip(max=len(self._numbered) - 1)
            return np.where((particles >= 0) & (self._numbered[mothers] == wanted), mothers, -1)
        start, stop = self.pdg.lists[rows], self.pdg.lists[rows + 1]
        mothers = start + mothers
        return np.where((particles >= 0) & (mothers >= start) & (mothers < stop), mothers, -1)

    def first_copy(self, particles: Array) -> Array:
        """Follow each particle back through its radiation and recoils."""
        particles = particles.copy()
        moving = np.flatnonzero(particles >= 0)
        # The bound ends the walk in a damaged record whose mothers form a loop.
        for _ in range(np.diff(self.pdg.lists).max(initial=0)):
            mothers = self.mother(particles[moving])
            same = self.identity[mothers] == self.identity[particles[moving]]
            moving = moving[same]
            if not len(moving):
                break
            particles[moving] = mothers[same]
        return particles

    def parent(self, particles: Array) -> Array:
        """What each particle came from, other than a copy of itself."""
        return self.mother(self.first_copy(particles))

    def beyond_w(self, particles: Array) -> Array:
        """Each one's parent or, if that is a W, which a record may or may not list, the W's."""
        parents = self.parent(particles)
        return np.where(np.isin(self.kind[parents], WS), self.parent(parents), parents)

    def momenta(self, particles: Array, *further: str) -> dict[str, Array]:
        """By event, pt, eta and phi of the last of some particles; NaN where there is none."""
        rows = self.rows[particles]
        return {
            name: scatter(self.values[name][particles], rows, self.events)
            for name in ("pt", "eta", "phi", *further)
        }


def from_partons(columns: Mapping[str, Column]) -> Particles:
    """A record of ttbar from a branch for each parton's field, named as ``tbar decay2 pdgId``."""
    like = columns["t top pt"]
    length, slots = len(like), list[dict[str, Any]]()
    for top, sign in (("t", 1), ("tbar", -1)):
        first = len(slots)
        family = {"top": (TOP, -1), "w": (WS[0], first), "b": (B, first)}
        for name, (kind, mother) in (family | {f"decay{n}": (0, first + 1) for n in "12"}).items():
            stored = {
                field: columns[role].per_event()
                for field in ("pt", "eta", "phi", "m", "pdgId")
                if (role := f"{top} {name} {field}") in columns
            }
            momentum = {k: stored.get(k, np.float32("nan")) for k in ("pt", "eta", "phi")}
            # Ntuples mark a parton that is missing by a pT that is not positive.
            exists = momentum["pt"] > 0 if stored else name == "w"
            pdg_id = np.where(exists, stored.get("pdgId", sign * kind), 0).astype(np.int32)
            further = {"mass": stored.get("m", np.float32(0)), "mother": mother, "status": 1}
            slots.append(momentum | further | {"pdg_id": pdg_id})
    offsets = np.arange(length + 1) * len(slots)

    def column(field: str) -> Column:
        parts = [np.broadcast_to(slot[field], length) for slot in slots]
        return Column(like.name, np.stack(parts, 1).ravel(), offsets)

    return Particles({field: column(field) for field in slots[0]})
