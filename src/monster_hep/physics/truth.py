"""Finding the neutrinos of a lepton's W, and the tops and their quarks, in a generator record."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from monster_hep.arrays import Array, Column, Mask
from monster_hep.errors import InputError
from monster_hep.physics.ancestry import TOP, WS, B, Particles
from monster_hep.physics.kinematics import W_MASS, Momentum, delta_phi, mass_of, to_polar

_TAU, _TAU_NEUTRINO = 15, 16
_NEUTRINOS, _LIGHT_LEPTONS = (12, 14, 16), (11, 13)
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
    """The W that gave each event's lepton, and the tops around it.

    Args:
        particles: The events' particles.
        lepton: The eta and phi of each event's lepton. Without it, the W is the only one that
            gives an electron or a muon.
        charge: If not 0, only Ws of this sign count.
    """

    def __init__(
        self, particles: Particles, lepton: Mapping[str, Array] | None = None, charge: int = 0
    ) -> None:
        self._all = particles
        self._find_decays(lepton, charge)
        kept_ws = "number" in particles.values and np.isin(particles.kind, WS).any()
        traced = self._prompt if charge else self._neutrinos
        unseen = particles.events >= _EVENTS_WITHOUT_TRUTH and not len(traced)
        if particles.is_filtered and (unseen or not kept_ws):
            raise InputError(
                f"{particles.pdg.name} is a filtered list in which no neutrino can be traced to a "
                "W: keep the Ws and every copy of their leptons, or name the truth's own branches"
            )

    @np.errstate(all="ignore")
    def neutrino(self) -> dict[str, Array]:
        """The sum of that W's neutrinos, of which a tau gives three; NaN without such a W."""
        rows, length = self._all.rows[self._neutrinos], self._all.events
        one = self._all.momenta(self._neutrinos)
        parts = Momentum.of(self._all.values).take(self._neutrinos).astype(float).cartesian()[1:]
        summed = to_polar(*(np.bincount(rows, part, length) for part in parts))
        several = np.bincount(rows, minlength=length) > 1
        return {
            k: np.where(several, x.astype(one[k].dtype), one[k])
            for k, x in zip(one, summed, strict=True)
        }

    def decay(self) -> Array:
        """Bit 0: the lepton came through a tau. Bit 1: there are other prompt neutrinos too."""
        own, every = (self._count(x) for x in (self._neutrinos, self._prompt))
        return np.asarray((own > 1) + 2 * (every > own), np.int8)

    def top_mass(self) -> Array:
        """The mass of the top that gave the W; NaN where there is none."""
        return self.top()["mass"] if "mass" in self._all.values else np.full(len(self), np.nan)

    def top(self, *, other: bool = False) -> dict[str, Array]:
        """The last copy of that top, or of the only ``other`` one; NaN where there is none."""
        if "mass" not in self._all.values:
            raise InputError(f"the particles of {self._all.pdg.name} need a mass, for the tops")
        return self._all.momenta(self._tops(other), "mass")

    def b_quark(self, *, other: bool = False) -> dict[str, Array] | None:
        """That top's b quark, NaN where there is none; None if a filter has removed them."""
        every = self._all
        quarks = np.flatnonzero(every.kind == B)
        if every.is_filtered and not len(quarks):
            return None
        tops = every.first_copy(self._tops(other))
        quarks = quarks[np.isin(every.first_copy(every.mother(quarks)), tops)]
        return every.momenta(quarks[::-1])  # The first one in an event is written last.

    def w_quarks(self) -> list[dict[str, Array]]:
        """The quark and the antiquark of the other top's W."""
        every = self._all
        quarks = np.flatnonzero((every.kind > 0) & (every.kind <= B))
        mothers, tops = every.mother(quarks), self._tops(other=True)
        of_w = np.isin(every.kind[mothers], WS) & np.isin(every.parent(mothers), tops)
        unlisted_w = np.isin(mothers, tops) & (every.kind[quarks] != B)
        quarks = quarks[of_w | unlisted_w][::-1]
        return [every.momenta(quarks[every.identity[quarks] * sign > 0]) for sign in (1, -1)]

    def __len__(self) -> int:
        return self._all.events

    def _count(self, particles: Array) -> Array:
        return np.bincount(self._all.rows[particles], minlength=len(self))

    def _tops(self, other: bool) -> Array:
        every = self._all
        parents = every.beyond_w(self._source(self._neutrinos))
        own = np.unique(parents[every.kind[parents] == TOP])
        if not other:
            return own
        tops = np.flatnonzero(every.kind == TOP)
        tops = tops[~np.isin(tops, every.mother(tops)) & (self._count(own)[every.rows[tops]] > 0)]
        tops = tops[~np.isin(every.first_copy(tops), every.first_copy(own))]
        return np.asarray(tops[self._count(tops)[every.rows[tops]] == 1])

    def _find_decays(self, lepton: Mapping[str, Array] | None, charge: int) -> None:
        every = self._all
        found = np.flatnonzero(np.isin(every.kind, (*_NEUTRINOS, *_LIGHT_LEPTONS)))
        found = found[every.values["status"][found] == _FINAL_STATE]
        found = found[self._is_prompt(self._source(found))]
        sources, kind = self._source(found), every.kind[found]
        # A W may not be listed, so a decay is known by its products' parent and their charge.
        positive = (every.identity[sources] > 0) == np.isin(every.kind[sources], _NEUTRINOS)
        keys = np.stack((every.rows[found], every.parent(sources), positive))
        (events, _, is_positive), decay = np.unique(keys, axis=1, return_inverse=True)

        def any_of(particles: Mask) -> Mask:
            return np.asarray(np.bincount(decay[particles], minlength=len(events)) > 0)

        is_neutrino = np.isin(kind, _NEUTRINOS)
        from_w = any_of(is_neutrino & (sources == found)) & ((2 * is_positive - 1) * charge >= 0)
        light = from_w & any_of(is_neutrino & (kind != _TAU_NEUTRINO))
        only = light & (np.bincount(events[light], minlength=len(self))[events] == 1)
        chosen = only
        if lepton is not None:
            charged = ~is_neutrino & light[decay]
            direction = {name: every.values[name][found[charged]] for name in ("eta", "phi")}
            nearest = _nearest(direction, events[decay[charged]], lepton, _LEPTON_RADIUS)
            chosen = only & ~any_of(charged)  # a pruned record may lack the lepton
            chosen[decay[charged][nearest[nearest >= 0]]] = True
        self._prompt, self._neutrinos = found[is_neutrino], found[is_neutrino & chosen[decay]]

    def _source(self, particles: Array) -> Array:
        """Each particle, or the tau that it came from."""
        parents = self._all.beyond_w(particles)
        return np.where(self._all.kind[parents] == _TAU, parents, particles)

    def _is_prompt(self, particles: Array) -> Mask:
        every = self._all
        prompt = np.isin(every.kind[every.parent(particles)], WS)
        # A W far off its shell may not be listed at all.
        prompt |= every.values["status"][every.first_copy(particles)] == _PYTHIA_HARD_PROCESS
        if "flags" in every.values:
            flags = every.values["flags"][particles]
            prompt |= flags & _PROMPT_FROM_HARD_PROCESS == _PROMPT_FROM_HARD_PROCESS
        return prompt


def _distance(objects: Mapping[str, Array], rows: Array, direction: Mapping[str, Array]) -> Array:
    eta, phi = (direction[name][rows] for name in ("eta", "phi"))
    return np.asarray(np.hypot(objects["eta"] - eta, delta_phi(objects["phi"], phi)))


def _nearest(
    objects: Mapping[str, Array], rows: Array, direction: Mapping[str, Array], radius: float
) -> Array:
    """The place of each event's object nearest to ``direction``, or -1 if none is in reach."""
    distance = _distance(objects, rows, direction)
    near = np.flatnonzero((distance < radius) & (objects.get("pt", 1) > 0))
    near = near[np.argsort(-distance[near], kind="stable")]  # The nearest is written last.
    places = np.full(len(direction["eta"]), -1)
    places[rows[near]] = near
    return places


def nearest_jet(direction: Mapping[str, Array], jets: Mapping[str, Array], like: Column) -> Array:
    """The index of each event's jet nearest to ``direction``, or -1 if none is within 0.4."""
    places = _nearest(jets, like.rows, direction, _JET_RADIUS)
    return np.where(places < 0, -1, places - like.lists[:-1])


def matched_jets(
    quarks: Sequence[Mapping[str, Array]], jets: Mapping[str, Array], like: Column
) -> list[Array]:
    """As ``nearest_jet`` for each quark, among the jets that have no other within reach."""
    reached = sum(_distance(jets, like.rows, quark) < _JET_RADIUS for quark in quarks)
    alone = {**jets, "pt": jets["pt"] * (reached == 1)}
    return [nearest_jet(quark, alone, like) for quark in quarks]
