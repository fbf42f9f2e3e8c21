"""Random numbers that depend only on a seed and on the event they are drawn for."""

import torch
from torch import Tensor

_STEP = 0x9E3779B97F4A7C15 - 2**64
_DIRECTION_STEPS = 1000 * torch.e  # coarse enough that float32 and float64 inputs mostly agree


def _scramble(x: Tensor) -> Tensor:
    """SplitMix64's finaliser. The masks make the shifts of signed integers logical."""
    x = (x ^ ((x >> 30) & (2**34 - 1))) * (0xBF58476D1CE4E5B9 - 2**64)
    x = (x ^ ((x >> 27) & (2**37 - 1))) * (0x94D049BB133111EB - 2**64)
    return x ^ ((x >> 31) & (2**33 - 1))


def direction_keys(eta: Tensor, phi: Tensor) -> Tensor:
    """Return an integer for each lepton direction, to stand in for an event number."""
    along, around = ((x.double() * _DIRECTION_STEPS).round().long() for x in (eta, phi))
    return (along << 32) + around


def uniform(keys: Tensor, seed: int, draws: int) -> Tensor:
    """Return (4, draws, N) float64 numbers in (0, 1). Asking for more leaves the first the same."""
    streams = _scramble(_scramble(keys * _STEP + _STEP) + seed % 2**63)
    counter = torch.arange(1, 2 * draws + 1, device=keys.device).reshape(draws, 2).T
    bits = _scramble(streams + (counter * _STEP).unsqueeze(-1))
    return (torch.cat((bits >> 32, bits)) & (2**32 - 1)).double().add_(0.5).mul_(2.0**-32)
