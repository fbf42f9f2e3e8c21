"""A mixture of K Gaussians in D dimensions for each of N events."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

_MIN_WIDTH = 0.01
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def pick(candidates: Tensor, chosen: Tensor) -> Tensor:
    """Of points (D, S, N), return the one that is chosen (N,) for each event."""
    return candidates.gather(1, chosen.expand(len(candidates), 1, -1))[:, 0]


def _below(row: int) -> slice:
    """Where a row of L has its entries left of the diagonal."""
    return slice(row * (row - 1) // 2, row * (row + 1) // 2)


@dataclass(frozen=True)
class Mixture:
    """p(y) = sum_k w_k N(y | mean_k, L_k L_k^T), with L_k lower triangular.

    Attributes:
        log_weight: ln w, (K, N).
        mean: (D, K, N).
        diagonal: Of L, (D, K, N).
        below: The rest of L row by row: L_10, L_20, L_21 and so on, (D (D - 1) / 2, K, N).
    """

    log_weight: Tensor
    mean: Tensor
    diagonal: Tensor
    below: Tensor

    @staticmethod
    def parameters(dimensions: int) -> int:
        """How many numbers describe a component."""
        return (dimensions + 1) * (dimensions + 2) // 2

    @classmethod
    def from_raw(cls, raw: Tensor, dimensions: int) -> Self:
        """Build from a network's outputs: K logits, means, then the factors' entries."""
        sizes = [1, dimensions, dimensions, _below(dimensions).start]
        logit, mean, diagonal, below = raw.unflatten(0, (sum(sizes), -1)).split(sizes)
        width = torch.nn.functional.softplus(diagonal) + _MIN_WIDTH
        return cls(logit[0].log_softmax(0), mean, width, below)

    def double(self) -> Self:
        """Return the same in float64, with weights that sum to one there too."""
        log_weight, *others = (part.double() for part in vars(self).values())
        return type(self)(
            log_weight - self.log_weight.exp().sum(0, dtype=torch.float64).log(), *others
        )

    def cholesky(self) -> Tensor:
        """Return L, (D, D, K, N)."""
        factor = self.mean.new_zeros(len(self.mean), *self.mean.shape)
        for i, row in enumerate(factor):
            row[:i], row[i] = self.below[_below(i)], self.diagonal[i]
        return factor

    def select(self, events: Tensor) -> Self:
        """Return the mixtures of some events."""
        return type(self)(*(part[..., events] for part in vars(self).values()))

    def _whitened(self, y: Tensor) -> list[Tensor]:
        """Solve L z = y - mean for each component: D of (..., K, N)."""
        z: list[Tensor] = []
        below = self.below.unbind()
        for i, (value, mean, diagonal) in enumerate(zip(y, self.mean, self.diagonal, strict=False)):
            residual = value.unsqueeze(-2) - mean
            for entry, earlier in zip(below[_below(i)], z, strict=True):
                residual = residual - entry * earlier
            z.append(residual / diagonal)
        return z

    def _log_terms(self, z: list[Tensor]) -> Tensor:
        peak = self.log_weight - self.diagonal[: len(z)].log().sum(0) - len(z) * _LOG_ROOT_TWO_PI
        return peak - 0.5 * sum((x * x for x in z[1:]), z[0] * z[0])

    def log_prob(self, y: Tensor) -> Tensor:
        """Return ln p at points (D, ..., N). With fewer rows, it is the leading ones' marginal."""
        return self.log_probs(y, (len(y),))[0]

    def log_probs(self, y: Tensor, dimensions: tuple[int, ...]) -> list[Tensor]:
        """Return ``log_prob`` of several numbers of the leading coordinates."""
        z = self._whitened(y)
        return [self._log_terms(z[:count]).logsumexp(-2) for count in dimensions]

    def log_prob_and_gradient(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """Return ln p and its gradient at points (D, N)."""
        g = self._whitened(y)
        terms = self._log_terms(g)
        total = terms.logsumexp(0)
        for i in reversed(range(len(g))):  # solves L^T g = z in place
            g[i] = g[i] / self.diagonal[i]
            for j, entry in enumerate(self.below[_below(i)]):
                g[j] = g[j] - entry * g[i]
        return total, -(torch.stack(g) * (terms - total).exp()).sum(1)

    def heaviest_mean(self) -> Tensor:
        """Return the mean of the most probable component, (D, N)."""
        return pick(self.mean, self.log_weight.argmax(0))

    def sample(self, uniform: Tensor) -> Tensor:
        """Turn uniform numbers (D + 1, S, N) into draws (D, S, N)."""
        edges = self.log_weight.exp().cumsum(0)[:-1]
        component = (uniform[0].unsqueeze(1) > edges).sum(1)
        mean, diagonal, below = (
            part.gather(1, component.expand(len(part), -1, -1))
            for part in (self.mean, self.diagonal, self.below)
        )
        z = torch.special.ndtri(uniform[1:])
        y: Tensor = mean + diagonal * z
        for i in range(len(y)):
            for j, entry in enumerate(below[_below(i)]):
                y[i].addcmul_(entry, z[j])
        return y

    def _standard_score(self, axis: int, values: Tensor) -> tuple[Tensor, Tensor]:
        width = (self.diagonal[axis].square() + self.below[_below(axis)].square().sum(0)).sqrt()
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
