"""Finding the neutrinos of a lepton's W, and its top's b quark, in a generator record."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from monster_hep.arrays import Array, Column, Mask, scatter
from monster_hep.errors import InputError
from monster_hep.physics.kinematics import W_MASS, Momentum, delta_phi, mass_of, to_polar

_B, _TOP, _TAU, _TAU_NEUTRINO = 5, 6, 15, 16
_WS, _NEUTRINOS, _LIGHT_LEPTONS = (24, 34), (12, 14, 16), (11, 13)
_FINAL_STATE = 1
_PYTHIA_HARD_PROCESS = 23
_PROMPT_FROM_HARD_PROCESS = 1 << 0 | 1 << 8
_JET_RADIUS, _LEPTON_RADIUS = 0.4, 0.2
_SHELL_WIDTH = 0.25
_EVENTS_WITHOUT_TRUTH = 20


def is_on_shell(lepton: Momentum, neutrino: Momentum) -> Mask:
    """Whether their mass lies between 63 and 103 GeV, which allows for the lepton's resolution."""
    mass = mass_of(lepton.astype(float), neutrino.astype(float))
    return (mass > W_MASS * math.exp(-_SHELL_WIDTH)) & (mass < W_MASS * math.exp(_SHELL_WIDTH))


class GeneratorRecord:
    """The particles of a run of events, and in each the W that gave its lepton.

    Particles are addressed by their place in the flat buffers. One more place, -1, stands for
    "no particle": it has no identity and is its own mother.

    Args:
        columns: pt, eta, phi, pdg_id, status and mother; perhaps mass and NanoAOD's flags; and
            for a filtered list each particle's ``number`` in the whole record, counted from 1.
        lepton: The eta and phi of each event's lepton. Without it, the W is the only one that
            gives an electron or a muon.
    """

    def __init__(
        self, columns: Mapping[str, Column], lepton: Mapping[str, Array] | None = None
    ) -> None:
        self._pdg = columns["pdg_id"]
        self._values = {name: column.beside(self._pdg) for name, column in columns.items()}
        self._identity = np.append(self._pdg.values, 0)
        self._kind = np.abs(self._identity)
        counts, mothers = np.diff(self._pdg.lists), self._values["mother"]
        self._is_filtered = bool((mothers >= counts[self._pdg.rows]).any())
        if "number" in self._values:
            numbers = self._values["number"]
            self._is_filtered |= bool((numbers > counts[self._pdg.rows]).any() and numbers.any())
        self._find_decays(lepton)
        kept_ws = "number" in self._values and np.isin(self._kind, _WS).any()
        unseen = len(self._pdg) >= _EVENTS_WITHOUT_TRUTH and not len(self._neutrinos)
        if self._is_filtered and (unseen or not kept_ws):
            raise InputError(
                f"{self._pdg.name} is a filtered list in which no neutrino can be traced to a W: "
                "keep the Ws and every copy of their leptons, or name the truth's own branches"
            )

    @np.errstate(all="ignore")
    def neutrino(self) -> dict[str, Array]:
        """The sum of that W's neutrinos, of which a tau gives three; NaN without such a W."""
        rows, length = self._pdg.rows[self._neutrinos], len(self._pdg)
        one = self._momenta(self._neutrinos)
        parts = Momentum.of(self._values).take(self._neutrinos).astype(float).cartesian()[1:]
        summed = to_polar(*(np.bincount(rows, part, length) for part in parts))
        several = np.bincount(rows, minlength=length) > 1
        return {
            k: np.where(several, x.astype(one[k].dtype), one[k])
            for k, x in zip(one, summed, strict=True)
        }

    def decay(self) -> Array:
        """Bit 0: the lepton came through a tau. Bit 1: there are other prompt neutrinos too."""
        own, every = (
            np.bincount(self._pdg.rows[x], minlength=len(self._pdg))
            for x in (self._neutrinos, self._prompt)
        )
        return np.asarray((own > 1) + 2 * (every > own), np.int8)

    def top_mass(self) -> Array:
        """The mass of the top that gave the W; NaN where there is none."""
        masses = self._values.get("mass", np.full(len(self._pdg.values), np.nan))
        return scatter(masses[self._tops()], self._pdg.rows[self._tops()], len(self._pdg))

    def leptonic_b(self) -> dict[str, Array] | None:
        """That top's b quark, NaN where there is none; None if a filter has removed them."""
        quarks = np.flatnonzero(self._kind == _B)
        if self._is_filtered and not len(quarks):
            return None
        tops = self._first_copy(self._tops())
        quarks = quarks[np.isin(self._first_copy(self._mother(quarks)), tops)]
        return self._momenta(quarks[::-1])  # The first one in an event is written last.

    def _tops(self) -> Array:
        parents = self._parent(self._source(self._neutrinos))
        parents = np.where(np.isin(self._kind[parents], _WS), self._parent(parents), parents)
        return np.unique(parents[self._kind[parents] == _TOP])

    def _find_decays(self, lepton: Mapping[str, Array] | None) -> None:
        found = np.flatnonzero(np.isin(self._kind, (*_NEUTRINOS, *_LIGHT_LEPTONS)))
        found = found[self._values["status"][found] == _FINAL_STATE]
        found = found[self._is_prompt(self._source(found))]
        sources, kind = self._source(found), self._kind[found]
        # A W may not be listed, so a decay is known by its products' parent and their charge.
        positive = (self._identity[sources] > 0) == np.isin(self._kind[sources], _NEUTRINOS)
        keys = np.stack((self._pdg.rows[found], self._parent(sources), positive))
        (events, _, _), decay = np.unique(keys, axis=1, return_inverse=True)

        def any_of(particles: Mask) -> Mask:
            return np.asarray(np.bincount(decay[particles], minlength=len(events)) > 0)

        is_neutrino = np.isin(kind, _NEUTRINOS)
        from_w = any_of(is_neutrino & (sources == found))
        light = from_w & any_of(is_neutrino & (kind != _TAU_NEUTRINO))
        only = light & (np.bincount(events[light], minlength=len(self._pdg))[events] == 1)
        chosen = only
        if lepton is not None:
            charged = ~is_neutrino & light[decay]
            direction = {name: self._values[name][found[charged]] for name in ("eta", "phi")}
            nearest = _nearest(direction, events[decay[charged]], lepton, _LEPTON_RADIUS)
            chosen = only & ~any_of(charged)  # a pruned record may lack the lepton
            chosen[decay[charged][nearest[nearest >= 0]]] = True
        self._prompt, self._neutrinos = found[is_neutrino], found[is_neutrino & chosen[decay]]

    def _source(self, particles: Array) -> Array:
        """Each particle, or the tau that it came from. Some generators list a virtual W between."""
        parents = self._parent(particles)
        parents = np.where(np.isin(self._kind[parents], _WS), self._parent(parents), parents)
        return np.where(self._kind[parents] == _TAU, parents, particles)

    def _is_prompt(self, particles: Array) -> Mask:
        prompt = np.isin(self._kind[self._parent(particles)], _WS)
        # A W far off its shell may not be listed at all.
        prompt |= self._values["status"][self._first_copy(particles)] == _PYTHIA_HARD_PROCESS
        if "flags" in self._values:
            flags = self._values["flags"][particles]
            prompt |= flags & _PROMPT_FROM_HARD_PROCESS == _PROMPT_FROM_HARD_PROCESS
        return prompt

    @cached_property
    def _numbered(self) -> Array:
        return np.asarray((self._pdg.rows << 32) + self._values["number"].astype(np.int64))

    def _mother(self, particles: Array) -> Array:
        if not len(particles):
            return particles
        rows, mothers = self._pdg.rows[particles], self._values["mother"][particles]
        if self._is_filtered and "number" in self._values:
            wanted = (rows << 32) + mothers + 1
            mothers = np.searchsorted(self._numbered, wanted).clip(max=len(self._numbered) - 1)
            return np.where((particles >= 0) & (self._numbered[mothers] == wanted), mothers, -1)
        start, stop = self._pdg.lists[rows], self._pdg.lists[rows + 1]
        mothers = start + mothers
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


def _nearest(
    objects: Mapping[str, Array], rows: Array, direction: Mapping[str, Array], radius: float
) -> Array:
    """The place of each event's object nearest to ``direction``, or -1 if none is in reach."""
    distance = np.hypot(
        objects["eta"] - direction["eta"][rows], delta_phi(objects["phi"], direction["phi"][rows])
    )
    near = np.flatnonzero((distance < radius) & (objects.get("pt", 1) > 0))
    near = near[np.argsort(-distance[near], kind="stable")]  # The nearest is written last.
    places = np.full(len(direction["eta"]), -1)
    places[rows[near]] = near
    return places


def nearest_jet(direction: Mapping[str, Array], jets: Mapping[str, Array], like: Column) -> Array:
    """The index of each event's jet nearest to ``direction``, or -1 if none is within 0.4."""
    places = _nearest(jets, like.rows, direction, _JET_RADIUS)
    return np.where(places < 0, -1, places - like.lists[:-1])
