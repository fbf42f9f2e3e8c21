"""Finding the W's neutrino and the leptonic top's b quark in a generator record."""

from collections.abc import Mapping

import numpy as np

from monster_hep.arrays import Array, Column, scatter
from monster_hep.physics.kinematics import delta_phi

_B, _TOP, _TAU, _W = 5, 6, 15, 24
_NEUTRINOS = (12, 14, 16)
_TAU_NEUTRINO = 16
_FINAL_STATE = 1
_PYTHIA_HARD_PROCESS = 23
_PROMPT_FROM_HARD_PROCESS = 1 << 0 | 1 << 8
_MATCH_RADIUS = 0.4


class GeneratorRecord:
    """The particles of a run of events, given as pt, eta, phi, pdg_id, status, mother [, flags].

    Particles are addressed by their place in the flat buffers. One more place, -1, stands for
    "no particle": it has no identity and is its own mother.
    """

    def __init__(self, columns: Mapping[str, Column]) -> None:
        self._pdg = columns["pdg_id"]
        self._values = {name: column.beside(self._pdg) for name, column in columns.items()}
        self._identity = np.append(self._pdg.values, 0)
        self._kind = np.abs(self._identity)
        self._neutrinos = self._only_neutrinos()

    def neutrino(self) -> dict[str, Array]:
        """Each event's one prompt e or mu neutrino; NaN for none, several, or a W -> tau."""
        return self._momenta(self._neutrinos)

    def leptonic_b(self) -> dict[str, Array]:
        """The b quark from the same top as that neutrino; NaN where there is none."""
        parents = self._parent(self._neutrinos)
        parents = np.where(self._kind[parents] == _W, self._parent(parents), parents)
        tops = self._first_copy(parents[self._kind[parents] == _TOP])
        quarks = np.flatnonzero(self._kind == _B)
        quarks = quarks[np.isin(self._first_copy(self._mother(quarks)), tops)]
        return self._momenta(quarks[::-1])  # The first one in an event is written last.

    def _only_neutrinos(self) -> Array:
        found = np.flatnonzero(np.isin(self._kind, _NEUTRINOS))
        found = found[self._values["status"][found] == _FINAL_STATE]
        found = found[self._is_prompt(found)]
        rows = self._pdg.rows[found]
        alone = np.bincount(rows)[rows] == 1
        return np.asarray(found[alone & (self._kind[found] != _TAU_NEUTRINO)])

    def _is_prompt(self, particles: Array) -> Array:
        if "flags" in self._values:
            flags = self._values["flags"][particles]
            return np.asarray(flags & _PROMPT_FROM_HARD_PROCESS == _PROMPT_FROM_HARD_PROCESS)
        parents = self._parent(particles)
        # Some generators list the virtual W of a tau's decay.
        from_w = (self._kind[parents] == _W) & (self._kind[self._parent(parents)] != _TAU)
        # A W far off its shell may not be listed at all.
        first_status = self._values["status"][self._first_copy(particles)]
        return np.asarray(from_w | (first_status == _PYTHIA_HARD_PROCESS))

    def _mother(self, particles: Array) -> Array:
        rows = self._pdg.rows[particles]
        start, stop = self._pdg.lists[rows], self._pdg.lists[rows + 1]
        mothers = start + self._values["mother"][particles]
        return np.where((particles >= 0) & (mothers >= start) & (mothers < stop), mothers, -1)

    def _first_copy(self, particles: Array) -> Array:
        """Follow each particle back through its radiation and recoils."""
        particles = particles.copy()
        moving = np.flatnonzero(particles >= 0)
        # The bound ends the walk in a damaged record whose mothers form a loop.
        for _ in range(np.diff(self._pdg.lists).max(initial=0)):
            mothers = self._mother(particles[moving])
            same = self._identity[mothers] == self._identity[particles[moving]]
            moving = moving[same]
            if not len(moving):
                break
            particles[moving] = mothers[same]
        return particles

    def _parent(self, particles: Array) -> Array:
        return self._mother(self._first_copy(particles))

    def _momenta(self, particles: Array) -> dict[str, Array]:
        rows = self._pdg.rows[particles]
        return {
            name: scatter(self._values[name][particles], rows, len(self._pdg))
            for name in ("pt", "eta", "phi")
        }


def nearest_jet(direction: Mapping[str, Array], jets: Mapping[str, Array], like: Column) -> Array:
    """The index of each event's jet nearest to ``direction``, or -1 if none is within 0.4."""
    distance = np.hypot(
        jets["eta"] - direction["eta"][like.rows],
        delta_phi(jets["phi"], direction["phi"][like.rows]),
    )
    near = np.flatnonzero((distance < _MATCH_RADIUS) & (jets["pt"] > 0))
    near = near[np.argsort(-distance[near], kind="stable")]  # The nearest is written last.
    index = np.full(len(like), -1)
    index[like.rows[near]] = near - like.lists[like.rows[near]]
    return index
