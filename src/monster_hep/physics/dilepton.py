"""The classical reconstructions of ttbar with two leptons: neutrino weighting, and the quartic.

Events have leptons (2, N), the positive one first; MET (N,); and jets by falling pT, (J, N), with
zeros last. An event without a solution gets NaN. Every event is smeared with the same random
numbers, so that its answer depends on nothing but itself.
"""

from typing import Annotated

import numpy as np
from pydantic import Field, FiniteFloat, NonNegativeInt

from monster_hep.arrays import Array, Mask
from monster_hep.errors import InputError
from monster_hep.options import checked
from monster_hep.physics.kinematics import (
    W_MASS,
    Momentum,
    four,
    invariant_mass,
    minkowski,
    rows_of,
)
from monster_hep.physics.lepton_jets import Positive
from monster_hep.physics.neutrinos import at_eta, explaining

TopMass = Annotated[float, Field(gt=W_MASS + 10, lt=1000)]
Resolution = Annotated[float, Field(ge=0, le=0.5)]
MAX_TRIALS = 4_000_000
"""The most pairs of eta, over all masses and smearings, that one event may try."""
_W_WIDTH = 2.085
_LONGITUDINAL = 0.69


def _pairings(jets: Momentum, tag: Mask) -> tuple[Array, Momentum]:
    """The slots and momenta of the two hardest jets, tagged ones first: (side, pairing, N)."""
    one, other = np.argsort(~tag, axis=0, kind="stable")[:2]
    slots = np.array([[one, other], [other, one]])
    b = jets.take((slots, np.arange(tag.shape[1]))).astype(float)
    return slots, b._replace(pt=np.where(b.pt > 0, b.pt, np.nan))


def _normal(generator: "np.random.Generator", kinds: int, count: int) -> Array:
    """Numbers (kinds, 2, count) in opposite pairs, so that no smearing shifts every event."""
    half = generator.standard_normal((kinds, 2, (count + 1) // 2))
    return np.concatenate((half, -half), -1)[..., :count]


def _smeared(vectors: Momentum, normal: Array, size: float, angle: float) -> Array:
    """From (side, pairing, N) to four-vectors (4, side, pairing, smearing, N)."""
    (pt, eta, phi, mass), normal = (x[:, :, None] for x in vectors), normal[:, :, None, :, None]
    scale, tilt = np.exp(size * normal[0]), angle * np.cosh(eta)
    return four(Momentum(pt * scale, eta + tilt * normal[1], phi + tilt * normal[2], mass * scale))


def _event(neutrinos: Array, tops: Array, slots: Array, resolution: float) -> dict[str, Array]:
    rows = rows_of(
        neutrino=neutrinos[:, 0], antineutrino=neutrinos[:, 1], top=tops[:, 0], antitop=tops[:, 1]
    )
    m_tt = invariant_mass(tops.sum(1))
    indices = {"b_index": slots[0], "bbar_index": slots[1]}
    return rows | indices | {"m_tt": m_tt, "m_tt_error": resolution * m_tt}


def _closest(one: Array, other: Array, one_group: Array, other_group: Array, groups: int) -> Array:
    """In each group, the nearest pair of a point of ``one`` and of ``other``, each (2, points).

    Both are in the order of their groups. Returns the squared distance and both places.
    """
    counts = np.bincount(other_group, minlength=groups)
    starts, partners = (counts.cumsum() - counts)[one_group], counts[one_group]
    # With the points that have most partners first, the k-th partners are tried on a prefix.
    order = np.argsort(-partners.astype(np.int16), kind="stable")
    having = len(order) - np.bincount(partners).cumsum()
    own, starts = (one[0] + 1j * one[1]).astype(np.complex64)[order], starts[order]
    others = (other[0] + 1j * other[1]).astype(np.complex64)
    # The bits of a positive float rise with its value, so its lowest ones can carry k along.
    least = np.full(len(order), np.inf, np.float32).view(np.int32)
    for k, size in enumerate(having[:-1]):
        apart = others[k:].take(starts[:size])
        apart -= own[:size]
        distance = (apart.real * apart.real + apart.imag * apart.imag).view(np.int32)
        distance &= -2048
        distance |= k
        np.minimum(least[:size], distance, out=least[:size])
    keys = np.full(groups, np.iinfo(np.int64).max)
    np.minimum.at(keys, one_group[order], (least.astype(np.int64) << 32) + np.arange(len(order)))
    found = np.flatnonzero(keys >> 32 < np.float32(np.inf).view(np.int32))
    at, result = keys[found] & (2**32 - 1), np.full((3, groups), [[np.inf], [-1], [-1]])
    first, second = order[at], starts[at] + (least[at] & 2047)
    result[:, found] = ((one[:, first] - other[:, second]) ** 2).sum(0), first, second
    return result


@checked
class Weighting:
    """Neutrino weighting: scan both etas, and keep what explains MET best.

    Attributes:
        top_mass: In GeV, whatever the units are.
        top_mass_offsets: The masses that are tried, less ``top_mass``.
        eta_max: Each neutrino's eta runs from minus this to this.
        eta_step: In such steps.
        met_resolution: The sigma, in GeV, of the weight exp(-|miss|^2 / 2 sigma^2).
        smearings: How many times the jets' energies are also tried smeared.
        jet_resolution: By what share.
        seed: Of the smearing.
        m_tt_resolution: The half width of m_tt over the true one, which gives ``m_tt_error``.
    """

    top_mass: TopMass = 172.5
    top_mass_offsets: Annotated[tuple[FiniteFloat, ...], Field(min_length=1)] = (
        -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5,
    )  # fmt: skip
    eta_max: Annotated[float, Field(gt=0, le=10)] = 5.0
    eta_step: Annotated[float, Field(ge=0.02)] = 0.2
    met_resolution: Positive = 20.0
    smearings: NonNegativeInt = 0
    jet_resolution: Resolution = 0.12
    seed: NonNegativeInt = 0
    m_tt_resolution: Positive = 0.185

    def __post_init__(self) -> None:
        if self.trials > MAX_TRIALS:
            raise InputError(
                f"these settings try {self.trials:,} pairs of eta for each event, and the limit is "
                f"{MAX_TRIALS:,}: take a coarser grid, or fewer masses or smearings"
            )

    @property
    def etas(self) -> Array:
        """The grid."""
        steps = int(self.eta_max / self.eta_step + 1e-9)
        return np.arange(-steps, steps + 1) * self.eta_step

    @property
    def trials(self) -> int:
        """The work for one event."""
        return len(self.etas) ** 2 * len(self.top_mass_offsets) * (1 + self.smearings)

    def solve(
        self, leptons: Momentum, met: Momentum, jets: Momentum, tag: Mask
    ) -> dict[str, Array]:
        """The solution of the largest weight, over both pairings."""
        (slots, measured), events = _pairings(jets, tag), tag.shape[1]
        normal = _normal(np.random.default_rng(self.seed), 3, self.smearings)
        b = _smeared(measured, np.pad(normal, ((0, 0), (0, 0), (1, 0))), self.jet_resolution, 0)
        missing = four(met.astype(float))[1:3, None, None] + (b[:, :, :, :1] - b)[1:3].sum(1)
        masses = self.top_mass + np.array(self.top_mass_offsets)
        ell = four(leptons.astype(float))
        # A group is one pairing, smearing, event and mass.
        shape = (*b.shape[2:], len(masses))
        (one, one_group), (other, other_group) = (
            at_eta(ell[:, side, None, None], b[:, side], masses, self.etas) for side in (0, 1)
        )
        left = missing.reshape(2, -1)[:, one_group // len(masses)] - one[:2]
        found = _closest(left, other[:2], one_group, other_group, int(np.prod(shape)))
        found = np.moveaxis(found.reshape(3, *shape), 3, -1).reshape(3, 2, -1, events)
        each, by_pairing = np.arange(events), found[0].min(1)
        pairing = by_pairing.argmin(0)
        trial = found[0, pairing, :, each].argmin(1)
        distance2, *places = found[:, pairing, trial, each]
        solved = [np.pad(x, ((0, 0), (0, 1)), constant_values=np.nan) for x in (one, other)]
        momenta = np.stack([x[:, at.astype(int)] for x, at in zip(solved, places, strict=True)], 1)
        neutrinos = np.concatenate((np.sqrt((momenta**2).sum(0))[None], momenta))
        tops = ell + neutrinos + b[:, :, pairing, trial // len(masses), each]
        rows = _event(neutrinos, tops, slots[:, pairing, each], self.m_tt_resolution)
        scale = -0.5 / self.met_resolution**2
        prob = 1 / np.exp(scale * (by_pairing - distance2)).sum(0)
        return rows | {"prob": prob, "weight": np.exp(scale * distance2)}


@checked
class Analytic:
    """The analytic solution with CMS's smearing: a weighted mean of each smearing's least m_tt.

    Attributes:
        top_mass: In GeV, whatever the units are.
        smearings: How many there are. With 0, the event is solved once, as it was measured.
        jet_resolution: The share by which the jets' energies are smeared.
        jet_angle: The same for their directions, in radians.
        lepton_resolution: The share by which the leptons' energies are smeared.
        lepton_angle: The same for their directions, in radians.
        seed: Of the smearing.
        m_tt_resolution: The half width of m_tt over the true one, which gives ``m_tt_error``.
    """

    top_mass: TopMass = 172.5
    smearings: Annotated[int, Field(ge=0, le=10_000)] = 100
    jet_resolution: Resolution = 0.15
    jet_angle: Resolution = 0.04
    lepton_resolution: Resolution = 0.02
    lepton_angle: Resolution = 0.001
    seed: NonNegativeInt = 0
    m_tt_resolution: Positive = 0.147

    def solve(
        self, leptons: Momentum, met: Momentum, jets: Momentum, tag: Mask
    ) -> dict[str, Array]:
        """The mean solution of the pairing whose weights sum highest."""
        (slots, measured), each = _pairings(jets, tag), np.arange(tag.shape[1])
        count, generator = max(self.smearings, 1), np.random.default_rng(self.seed)
        normal = _normal(generator, 6, count) * (self.smearings > 0)
        twice = leptons.astype(float).take((np.array([[0, 0], [1, 1]]),))
        b = _smeared(measured, normal[:3], self.jet_resolution, self.jet_angle)
        ell = _smeared(twice, normal[3:], self.lepton_resolution, self.lepton_angle)
        shift = (four(measured) + four(twice))[:, :, :, None] - b - ell
        missing = four(met.astype(float))[1:3, None, None] + shift[1:3].sum(1)
        # Even steps through a Breit-Wigner, less its far tails.
        levels = generator.permuted(np.tile((np.arange(count) + 0.5) / count - 0.5, (2, 1)), axis=1)
        w_mass = (W_MASS + 0.5 * _W_WIDTH * np.tan(3 * levels))[:, None, :, None]

        solutions = explaining(ell, b, missing, w_mass, self.top_mass)
        m_tt = invariant_mass((solutions + (ell + b)[:, :, None]).sum(1))
        least = np.nan_to_num(m_tt, nan=np.inf).argmin(0)[None, None, None]
        neutrinos = np.take_along_axis(solutions, least, 2)[:, :, 0]
        weight = self._density(minkowski(ell, b), w_mass).prod(0) * np.isfinite(neutrinos[0, 0])
        total = weight.sum(1)
        pairing = total.argmax(0)

        def mean(vectors: Array, mass: float) -> Array:
            momenta = (np.nan_to_num(vectors[1:]) * weight).sum(3) / total
            chosen = momenta[:, :, pairing, each]
            return np.concatenate((np.sqrt((chosen**2).sum(0) + mass**2)[None], chosen))

        tops = mean(neutrinos + ell + b, self.top_mass)
        rows = _event(mean(neutrinos, 0), tops, slots[:, pairing, each], self.m_tt_resolution)
        return rows | {"prob": total.max(0) / total.sum(0), "weight": total.max(0) / count}

    def _density(self, product: Array, w_mass: Array) -> Array:
        """Of m(l b) over its end point, at leading order; ``product`` is that of their vectors."""
        share = np.nan_to_num(2 * product / (self.top_mass**2 - w_mass**2), nan=1).clip(0, 1)
        helicities = 6 * _LONGITUDINAL * share + 3 * (1 - _LONGITUDINAL) * (1 - share)
        return np.asarray(2 * np.sqrt(share) * (1 - share) * helicities)
