"""A mixture of K three-dimensional Gaussians for each of N events."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

PARAMETERS_PER_COMPONENT = 10
_MIN_WIDTH = 0.01


@dataclass(frozen=True)
class Mixture:
    """p(y) = sum_k w_k N(y | mean_k, L_k L_k^T), with L_k lower triangular.

    Attributes:
        log_weight: ln w, (K, N).
        mean: (3, K, N).
        diagonal: L_00, L_11 and L_22, (3, K, N).
        below: L_10, L_20 and L_21, (3, K, N).
    """

    log_weight: Tensor
    mean: Tensor
    diagonal: Tensor
    below: Tensor

    @classmethod
    def from_raw(cls, raw: Tensor) -> Self:
        """Build from a network's (10 K, N) outputs: logits, means, then the factors' entries."""
        logit, mean, diagonal, below = raw.unflatten(0, (PARAMETERS_PER_COMPONENT, -1)).split(
            [1, 3, 3, 3]
        )
        width = torch.nn.functional.softplus(diagonal) + _MIN_WIDTH
        return cls(logit[0].log_softmax(0), mean, width, below)

    def select(self, events: Tensor) -> Self:
        """Return the mixtures of some events."""
        parts = (self.log_weight, self.mean, self.diagonal, self.below)
        return type(self)(*(part[..., events] for part in parts))

    def _whitened(self, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Solve L z = y - mean for each component: three of (..., K, N)."""
        r0, r1, r2 = (y[i].unsqueeze(-2) - mean for i, mean in enumerate(self.mean.unbind()))
        d0, d1, d2 = self.diagonal.unbind()
        l10, l20, l21 = self.below.unbind()
        z0 = r0 / d0
        z1 = (r1 - l10 * z0) / d1
        return z0, z1, (r2 - l20 * z0 - l21 * z1) / d2

    def _log_terms(self, z0: Tensor, z1: Tensor, z2: Tensor) -> Tensor:
        peak = self.log_weight - self.diagonal.log().sum(0) - 1.5 * math.log(2 * math.pi)
        return peak - 0.5 * (z0 * z0 + z1 * z1 + z2 * z2)

    def log_prob(self, y: Tensor) -> Tensor:
        """Return ln p at points (3, ..., N)."""
        return self._log_terms(*self._whitened(y)).logsumexp(-2)

    def log_prob_and_gradient(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """Return ln p and its gradient at points (3, N)."""
        z0, z1, z2 = self._whitened(y)
        terms = self._log_terms(z0, z1, z2)
        total = terms.logsumexp(0)
        g2 = z2 / self.diagonal[2]
        g1 = (z1 - self.below[2] * g2) / self.diagonal[1]
        g0 = (z0 - self.below[0] * g1 - self.below[1] * g2) / self.diagonal[0]
        return total, -(torch.stack((g0, g1, g2)) * (terms - total).exp()).sum(1)

    def heaviest_mean(self) -> Tensor:
        """Return the mean of the most probable component, (3, N)."""
        heaviest = self.log_weight.argmax(0)
        return self.mean.gather(1, heaviest.expand(3, 1, -1))[:, 0]

    def sample(self, uniform: Tensor) -> Tensor:
        """Turn uniform numbers (4, S, N) into draws (3, S, N)."""
        edges = self.log_weight.exp().cumsum(0)[:-1]
        component = (uniform[0].unsqueeze(1) > edges).sum(1).expand(3, -1, -1)
        mean, diagonal, below = (
            part.gather(1, component) for part in (self.mean, self.diagonal, self.below)
        )
        z = torch.special.ndtri(uniform[1:])
        y: Tensor = mean + diagonal * z
        y[1] += below[0] * z[0]
        y[2] += below[1] * z[0] + below[2] * z[1]
        return y

    def _standard_score(self, axis: int, values: Tensor) -> tuple[Tensor, Tensor]:
        row = (self.below[:0], self.below[:1], self.below[1:])[axis]
        width = (self.diagonal[axis].square() + row.square().sum(0)).sqrt()
        return (values.unsqueeze(-2) - self.mean[axis]) / width, width

    def marginal(self, axis: int, values: Tensor) -> Tensor:
        """Return the density of one coordinate at values (..., N)."""
        z, width = self._standard_score(axis, values)
        terms = (self.log_weight - 0.5 * z * z).exp() / width
        return terms.sum(-2) / math.sqrt(2 * math.pi)

    def quantile(self, axis: int, probability: Tensor) -> Tensor:
        """Return quantiles (Q, N) of one coordinate, by bisection of its closed-form CDF."""
        _, width = self._standard_score(axis, self.mean[axis, 0])
        low = (self.mean[axis] - 9 * width).amin(0).expand(len(probability), -1)
        high = (self.mean[axis] + 9 * width).amax(0).expand_as(low)
        weight = self.log_weight.exp()
        for _ in range(40):
            middle = (low + high) / 2
            z, _ = self._standard_score(axis, middle)
            under = (weight * torch.special.ndtr(z)).sum(-2) < probability[:, None]
            low, high = torch.where(under, middle, low), torch.where(under, high, middle)
        return (low + high) / 2
