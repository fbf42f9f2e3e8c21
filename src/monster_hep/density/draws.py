"""Random numbers that depend only on a seed and on the event, and even ones that depend on none."""

import math
from functools import cache, lru_cache

import numpy as np

from monster_hep.arrays import Array, Numbers, namespace
from monster_hep.density.functions import special

_STEP = 0x9E3779B97F4A7C15 - 2**64
_DIRECTION_STEPS = 1000 * math.e  # coarse enough that float32 and float64 inputs mostly agree


def scramble(x: Numbers) -> Numbers:
    """SplitMix64's finaliser. The masks make the shifts of signed integers logical."""
    x = (x ^ ((x >> 30) & (2**34 - 1))) * (0xBF58476D1CE4E5B9 - 2**64)
    x = (x ^ ((x >> 27) & (2**37 - 1))) * (0x94D049BB133111EB - 2**64)
    return x ^ ((x >> 31) & (2**33 - 1))


def direction_keys(eta: Numbers, phi: Numbers) -> Numbers:
    """Return an integer for each lepton direction, to stand in for an event number."""
    xp = namespace(eta)
    along, around = (
        xp.astype((xp.astype(x, xp.float64) * _DIRECTION_STEPS).round(), xp.int64)
        for x in (eta, phi)
    )
    return (along << 32) + around


def event_keys(numbers: Numbers | None, eta: Numbers, phi: Numbers, *, trusted: bool) -> Numbers:
    """Return what keys each event's draws: its number and its lepton's direction.

    Numbers repeat, between files and within them. A ``trusted`` number counts alone, unless
    another lepton here has it too.
    """
    xp, direction = namespace(eta), direction_keys(eta, phi)
    if numbers is None:
        return direction
    both = numbers ^ scramble(direction)
    if not trusted:
        return both
    group = xp.unique_inverse(numbers).inverse_indices
    one_of_each, is_shared = xp.zeros_like(direction), xp.zeros_like(direction, dtype=xp.bool)
    one_of_each[group] = direction
    is_shared[group[direction != one_of_each[group]]] = True
    return xp.where(is_shared[group], both, numbers)


def uniform(keys: Numbers, seed: int, draws: int, each: int) -> Numbers:
    """Return (each, draws, N) float64 numbers in (0, 1). More draws leave the first the same."""
    xp, words = namespace(keys), (each + 1) // 2
    streams = scramble(scramble(keys * _STEP + _STEP) + seed % 2**63)
    counter = xp.arange(1, words * draws + 1, device=keys.device).reshape(draws, words).T
    bits = scramble(streams + (counter * _STEP)[..., None])
    halves = xp.concat((bits >> 32, bits))[:each] & (2**32 - 1)
    return (xp.astype(halves, xp.float64) + 0.5) * 2.0**-32


def _lattice(count: int, dimensions: int) -> Array:
    """Return a Korobov lattice (D, count), which fills a cube far more evenly than draws do.

    Its multiplier is the one with the least worst-case error (P2), with weights of 1 / (D - 1).
    """
    steps, weight = np.arange(count), 1 / max(dimensions - 1, 1)

    def lattice(multiplier: int) -> Array:
        powers = [pow(multiplier, i, count) for i in range(dimensions)]
        return np.outer(powers, steps) % count / count

    def error(multiplier: int) -> float:
        x = lattice(multiplier)
        return float((1 + 2 * math.pi**2 * weight * (x * x - x + 1 / 6)).prod(0).mean())

    return lattice(min(range(1, count // 2 + 1), key=error))


@cache
def even(count: int, dimensions: int, versions: int) -> Array:
    """Return a uniform number and D normal ones for a prime count, (1 + D, count, versions).

    Each version is one lattice, shifted differently.
    """
    shifts = uniform(np.arange(versions), 0, 1, 1 + dimensions)
    points: Array = (_lattice(count, 1 + dimensions)[..., None] + shifts) % 1
    points[1:] = special(points).ndtri(points[1:])
    return points.astype(np.float32)


def _balanced(least: float, dimensions: int, version: int) -> Array:
    """Return ones, then even normal points whose mean and covariance are exact, (1 + D, S)."""
    count = max(round(least), 2 * dimensions + 3)  # with fewer, coordinates would repeat
    while any(count % factor == 0 for factor in range(2, math.isqrt(count) + 1)):
        count += 1
    shifts = uniform(np.array([version]), 0, 1, dimensions)[:, 0]
    points = (_lattice(count, dimensions) + (np.floor(shifts * count) + 0.5) / count) % 1
    left, _, right = np.linalg.svd(special(points).ndtri(points), full_matrices=False)
    return np.vstack((np.ones(count), left @ right * math.sqrt(count)), dtype=np.float32)


@lru_cache(maxsize=32)
def strata(count: int, dimensions: int, components: int) -> tuple[Array, ...]:
    """Share about ``count`` normal points among a mixture's components, the heaviest first."""
    # The k-th largest of random weights is about the sum of 1 / j from k to K. The light
    # components get more than that, as they are the wide ones.
    shares = np.cumsum(1 / np.arange(components, 0, -1))[::-1] + 0.5
    sizes = count * shares / shares.sum()
    return tuple(_balanced(size, dimensions, rank) for rank, size in enumerate(sizes))
