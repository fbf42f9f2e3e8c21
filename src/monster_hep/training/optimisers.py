"""Optimisers whose learning rate is a tensor, so that a step never waits for the host."""

import torch
from torch import Tensor

from monster_hep.model.recipe import Recipe
from monster_hep.nn.base import Trainable

_MOMENTUM = 0.95
_QUINTIC = (3.4445, -4.7750, 2.0315)
"""Five rounds of this polynomial take any singular value below 1 to near 1."""


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised for each matrix (Jordan et al., 2024), in steps of AdamW's size.

    Torch's own reads the rate on the host, which a CUDA graph cannot record.
    """

    def __init__(self, matrices: list[Tensor], rate: Tensor, weight_decay: float) -> None:
        super().__init__(matrices, {})
        self._rate, self._weight_decay = rate, weight_decay
        for matrix in matrices:
            self.state[matrix]["momentum"] = torch.zeros_like(matrix)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for matrix, state in self.state.items():
            assert matrix.grad is not None
            momentum = state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
            x = matrix.grad.lerp(momentum, _MOMENTUM)
            x = x / (x.norm() + 1e-12)
            for _ in range(5):
                gram = x.T @ x
                terms = gram.addmm(gram, gram, beta=_QUINTIC[1], alpha=_QUINTIC[2])
                x = x.addmm(x, terms, beta=_QUINTIC[0])
            size = 0.2 * max(matrix.shape) ** 0.5
            matrix -= self._rate * (size * x + self._weight_decay * matrix)


def optimisers(network: Trainable, recipe: Recipe, rate: Tensor) -> list[torch.optim.Optimizer]:
    """AdamW, and Muon for the matrices that a network names for it."""
    matrices = network.orthogonalised()
    rest = [p for p in network.parameters() if not any(p is matrix for matrix in matrices)]
    groups = [
        {"params": [p for p in rest if p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in rest if p.ndim <= 1], "weight_decay": 0.0},
    ]
    betas = (recipe.beta1, recipe.beta2)
    adam = torch.optim.AdamW(groups, rate, betas, fused=True, capturable=rate.is_cuda)
    return [adam, Muon(matrices, rate, recipe.weight_decay)] if matrices else [adam]
