"""L-BFGS with a strong Wolfe line search, for many independent problems of few dimensions.

Each problem has its own history, step and stopping point. The constants are the defaults of
``torch.optim.LBFGS``, which would couple the problems if it were run on their sum.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Objective = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""Points (D, n) and the problems (n,) they belong to -> values (n,) and gradients (D, n)."""

_DECREASE, _CURVATURE = 1e-4, 0.9
_SMALL_GRADIENT, _SMALL_CHANGE = 1e-7, 1e-9
_LINE_SEARCH_STEPS = 25
# Rows of a probe along the line; the gradient follows them.
_STEP, _VALUE, _SLOPE, _GRADIENT = range(4)


def _cubic_minimum(a: Tensor, b: Tensor, lowest: Tensor, highest: Tensor) -> Tensor:
    """Return where the cubic through two probes is least, within bounds."""
    span = b[_STEP] - a[_STEP]
    theta = a[_SLOPE] + b[_SLOPE] - 3 * (b[_VALUE] - a[_VALUE]) / span
    gamma = (theta * theta - a[_SLOPE] * b[_SLOPE]).sqrt() * span.sign()
    step = b[_STEP] - span * (b[_SLOPE] + gamma - theta) / (b[_SLOPE] - a[_SLOPE] + 2 * gamma)
    return torch.where(step.isfinite(), step.clamp(lowest, highest), (lowest + highest) / 2)


def _line_search(
    objective: Objective,
    problems: Tensor,
    x: Tensor,
    direction: Tensor,
    start: Tensor,
    step: Tensor,
) -> Tensor:
    """Return a probe that meets the strong Wolfe conditions, or else the best one seen."""
    best = start.clone()
    searching = torch.arange(len(problems), device=x.device)
    low, high = start, start
    bracketed = torch.zeros_like(problems, dtype=torch.bool)
    for _ in range(_LINE_SEARCH_STEPS):
        along, origin = direction[:, searching], start[:, searching]
        value, gradient = objective(x[:, searching] + step * along, problems[searching])
        slope = (gradient * along).sum(0)
        probe = torch.cat((torch.stack((step, value, slope)), gradient))

        enough = origin[_VALUE] + _DECREASE * step * origin[_SLOPE]
        improved = (value <= enough) & (value < low[_VALUE])
        accepted = improved & (slope.abs() <= -_CURVATURE * origin[_SLOPE])
        onward = torch.where(bracketed, high[_STEP] - low[_STEP], 1)
        passed_minimum = improved & (slope * onward >= 0)
        previous = low
        high = torch.where(improved, torch.where(passed_minimum, low, high), probe)
        low = torch.where(improved, probe, low)
        bracketed = bracketed | ~improved | passed_minimum
        best[:, searching] = low

        near, far = torch.minimum(low[_STEP], high[_STEP]), torch.maximum(low[_STEP], high[_STEP])
        margin = 0.02 * (far - near)
        inside = _cubic_minimum(low, high, near + margin, far - margin)
        beyond = _cubic_minimum(previous, probe, step + 0.01 * (step - previous[_STEP]), 10 * step)
        collapsed = bracketed & ((far - near) * along.abs().amax(0) < _SMALL_CHANGE)
        left = (~accepted & ~collapsed).nonzero()[:, 0]
        if not len(left):
            break
        step = torch.where(bracketed, inside, beyond)[left]
        searching, low, high, bracketed = (t[..., left] for t in (searching, low, high, bracketed))
    return best


def _remember(memory: Tensor, scale: Tensor, s: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Add a step s and its change of gradient y to the inverse Hessian, scale * A + B.

    In few dimensions the two matrices hold the whole history in less room than its vectors.
    """
    curvature = (s * y).sum(0)
    usable = curvature > 1e-10
    weighted = s * torch.where(usable, 1 / curvature, 0)
    memory = memory - (memory * y).sum(2, keepdim=True) * weighted
    memory = memory - weighted.unsqueeze(1) * (memory * y.unsqueeze(1)).sum(1, keepdim=True)
    memory[1] += weighted.unsqueeze(1) * s
    return memory, torch.where(usable, curvature / (y * y).sum(0), scale)


def minimise(objective: Objective, start: Tensor, max_iterations: int) -> tuple[Tensor, Tensor]:
    """Return the minima (D, n) reached from ``start``, and their values (n,)."""
    problems = torch.arange(start.shape[1], device=start.device)
    value, gradient = objective(start, problems)
    x, solution, least = start, start.clone(), value.clone()
    memory = start.new_zeros(2, len(start), *start.shape)
    memory[0] = torch.eye(len(start), device=start.device).unsqueeze(-1)
    scale, moving = torch.ones_like(value), torch.ones_like(problems, dtype=torch.bool)
    for iteration in range(max_iterations):
        direction = -((scale * memory[0] + memory[1]) * gradient).sum(1)
        slope = (gradient * direction).sum(0)
        steep = (gradient.abs().amax(0) > _SMALL_GRADIENT) & (slope < -_SMALL_CHANGE)
        left = (moving & steep).nonzero()[:, 0]
        if not len(left):
            break
        problems, x, value, gradient, direction, slope, memory, scale = (
            t[..., left] for t in (problems, x, value, gradient, direction, slope, memory, scale)
        )
        here = torch.cat((torch.stack((torch.zeros_like(value), value, slope)), gradient))
        step = torch.ones_like(value) if iteration else (1 / gradient.abs().sum(0)).clamp(max=1)
        found = _line_search(objective, problems, x, direction, here, step)
        move = found[_STEP] * direction
        memory, scale = _remember(memory, scale, move, found[_GRADIENT:] - gradient)
        moving = (move.abs().amax(0) > _SMALL_CHANGE) & (value - found[_VALUE] >= _SMALL_CHANGE)
        x, value, gradient = x + move, found[_VALUE], found[_GRADIENT:]
        solution[:, problems], least[problems] = x, value
    return solution, least
