"""Random numbers that depend only on a seed and on the event they are drawn for."""

import torch
from torch import Tensor

_STEP = 0x9E3779B97F4A7C15 - 2**64
_DIRECTION_STEPS = 1000 * torch.e  # coarse enough that float32 and float64 inputs mostly agree


def scramble(x: Tensor) -> Tensor:
    """SplitMix64's finaliser. The masks make the shifts of signed integers logical."""
    x = (x ^ ((x >> 30) & (2**34 - 1))) * (0xBF58476D1CE4E5B9 - 2**64)
    x = (x ^ ((x >> 27) & (2**37 - 1))) * (0x94D049BB133111EB - 2**64)
    return x ^ ((x >> 31) & (2**33 - 1))


def direction_keys(eta: Tensor, phi: Tensor) -> Tensor:
    """Return an integer for each lepton direction, to stand in for an event number."""
    along, around = ((x.double() * _DIRECTION_STEPS).round().long() for x in (eta, phi))
    return (along << 32) + around


def event_keys(numbers: Tensor | None, eta: Tensor, phi: Tensor, *, trusted: bool) -> Tensor:
    """Return what keys each event's draws: its number and its lepton's direction.

    Numbers repeat, between files and within them. A ``trusted`` number counts alone, unless
    another lepton here has it too.
    """
    direction = direction_keys(eta, phi)
    if numbers is None:
        return direction
    both = numbers ^ scramble(direction)
    if not trusted:
        return both
    group = numbers.unique(return_inverse=True)[1]
    low, high = (
        direction.scatter_reduce(0, group, direction, end, include_self=False)[group]
        for end in ("amin", "amax")
    )
    return torch.where(low == high, numbers, both)


def uniform(keys: Tensor, seed: int, draws: int, each: int) -> Tensor:
    """Return (each, draws, N) float64 numbers in (0, 1). More draws leave the first the same."""
    words = (each + 1) // 2
    streams = scramble(scramble(keys * _STEP + _STEP) + seed % 2**63)
    counter = torch.arange(1, words * draws + 1, device=keys.device).reshape(draws, words).T
    bits = scramble(streams + (counter * _STEP).unsqueeze(-1))
    halves = torch.cat((bits >> 32, bits))[:each] & (2**32 - 1)
    return halves.double().add_(0.5).mul_(2.0**-32)
