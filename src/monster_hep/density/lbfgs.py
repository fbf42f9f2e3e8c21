"""L-BFGS with a backtracking line search, for many independent problems of few dimensions.

Each problem has its own history, step and stopping point, where ``torch.optim.LBFGS`` would couple
them if it were run on their sum. In few dimensions, one matrix holds the whole history.
"""

from collections.abc import Callable

from monster_hep.arrays import Numbers, namespace

Objective = Callable[[Numbers, Numbers], tuple[Numbers, Numbers]]
"""Points (D, n) and the problems (n,) they belong to -> values (n,) and gradients (D, n)."""

_DECREASE = 1e-4
_LINE_SEARCH_STEPS = 12
_ROUNDING = 2e-6
"""Values that differ by less than this share cannot be told apart in float32."""
_CONVERGED, _NEARLY = 1e-8, 1e-3
"""Of the decrease that a step promises. The second is enough for a start that trails a rival."""
_TRAILING = 0.02


def _line_search(
    objective: Objective,
    problems: Numbers,
    x: Numbers,
    direction: Numbers,
    value: Numbers,
    slope: Numbers,
) -> tuple[Numbers, Numbers, Numbers]:
    """Return steps that lower the value enough, with the values and gradients there."""
    xp = namespace(x)
    step, (found, gradient) = xp.ones_like(value), objective(x + direction, problems)
    allowed = value + _ROUNDING * (1 + abs(value))
    for _ in range(_LINE_SEARCH_STEPS):
        (at,) = xp.nonzero(~(found <= allowed + _DECREASE * step * slope))
        if not len(at):
            break
        promised = -step[at] * slope[at]
        least_of_parabola = 0.5 * promised / (found[at] - value[at] + promised)
        step[at] *= xp.nan_to_num(least_of_parabola).clip(0.02, 0.5)
        trial = x[:, at] + step[at] * direction[:, at]
        found[at], gradient[:, at] = objective(trial, problems[at])
    return step, found, gradient


def _remember(inverse: Numbers, s: Numbers, y: Numbers) -> Numbers:
    """Add a step s and its change of gradient y to the inverse Hessian."""
    xp, curvature = namespace(s), (s * y).sum(0)
    usable = curvature > 1e-12
    weighted = s * xp.where(usable, 1 / curvature, 0)
    mapped = (inverse * y).sum(1)
    half = weighted[:, None] * (0.5 * (s + (mapped * y).sum(0) * weighted) - mapped)
    # Where the slope steepens, the step was too short.
    return (inverse + half + half.swapaxes(0, 1)) * xp.where(usable, 1, 3 + 0 * curvature)


def minimise(
    objective: Objective, start: Numbers, inverse: Numbers, rivals: int, max_iterations: int
) -> tuple[Numbers, Numbers]:
    """Return the minima (D, n) reached from ``start``, and their values (n,).

    Args:
        objective: What to minimise.
        start: (D, n), as ``rivals`` runs of equal length. Only the least of each set is wanted.
        inverse: The first guess of each inverse Hessian, (D, D, n).
        rivals: How many starts compete.
        max_iterations: Of each.
    """
    xp = namespace(start)
    problems = xp.arange(start.shape[1], device=start.device)
    value, gradient = objective(start, problems)
    x, solution, least = start, start + 0, value + 0
    for _ in range(max_iterations):
        direction = -(inverse * gradient).sum(1)
        slope = (gradient * direction).sum(0)
        best = xp.min(least.reshape(rivals, len(least) // rivals), axis=0)
        trails = value > best[problems % max(len(best), 1)] + _TRAILING
        (left,) = xp.nonzero((slope < -_NEARLY) | (slope < -_CONVERGED) & ~trails)
        if not len(left):
            break
        problems, x, value, gradient, direction, slope, inverse = (
            xp.take(each, left, axis=each.ndim - 1)
            for each in (problems, x, value, gradient, direction, slope, inverse)
        )
        step, value, found = _line_search(objective, problems, x, direction, value, slope)
        move = step * direction
        inverse = _remember(inverse, move, found - gradient)
        x, gradient = x + move, found
        solution[:, problems], least[problems] = x, value
    return solution, least
