"""The neutrinos that the W and top masses allow, given a lepton and a b.

Four-vectors are (E, px, py, pz) along the first axis.
"""

import numpy as np

from monster_hep.arrays import Array
from monster_hep.physics.kinematics import W_MASS, minkowski


def _products(
    lepton: Array, b: Array, w_mass: Array | float, top_mass: Array | float
) -> list[Array]:
    """What the masses make of the neutrino's products with the lepton and with the b."""
    with_b = 0.5 * (top_mass**2 - w_mass**2 - minkowski(b, b)) - minkowski(lepton, b)
    return [0.5 * (w_mass**2 - minkowski(lepton, lepton)), with_b]


def at_eta(lepton: Array, b: Array, top_masses: Array, etas: Array) -> tuple[Array, Array]:
    """Return (px, py, pz) of every solution on a grid of eta, and the group of each, in order.

    A group is a flat index into the shape of ``b`` without its first axis, then the masses.
    """
    lepton, b = (np.broadcast_to(x, b.shape).reshape(4, -1, 1, 1) for x in (lepton, b))
    with_lepton, with_b = _products(lepton, b, W_MASS, top_masses[:, None])
    cosh, sinh = np.cosh(etas), np.sinh(etas)
    determinant = lepton[1] * b[2] - lepton[2] * b[1]

    def transverse(first: Array, second: Array) -> tuple[Array, Array]:
        x, y = first * b[2] - second * lepton[2], second * lepton[1] - first * b[1]
        return x / determinant, y / determinant

    # Both products are linear in (px, py) = slope pT - offset, and pT^2 = px^2 + py^2.
    slope_x, slope_y = transverse(*(each[0] * cosh - each[3] * sinh for each in (lepton, b)))
    offset_x, offset_y = transverse(with_lepton, with_b)
    constant, linear = offset_x**2 + offset_y**2, slope_x * offset_x + slope_y * offset_y
    discriminant = linear * linear - (slope_x**2 + slope_y**2 - 1) * constant
    found = np.flatnonzero(discriminant >= 0)
    group, eta = np.divmod(found, len(etas))
    root = np.sqrt(discriminant.ravel()[found])[:, None] * [1, -1]
    pt = (constant.ravel()[group, None] / (linear.ravel()[found, None] + root)).ravel()
    kept = np.flatnonzero((pt > 0) & (pt < np.inf))
    pt, group, eta = pt[kept], group[kept // 2], eta[kept // 2]
    at = group // len(top_masses) * len(etas) + eta
    px, py = (
        slope.ravel()[at] * pt - offset.ravel()[group]
        for slope, offset in ((slope_x, offset_x), (slope_y, offset_y))
    )
    return np.stack((px, py, pt * sinh[eta])), group


def ellipse(lepton: Array, b: Array, w_mass: Array, top_mass: float) -> tuple[Array, Array, Array]:
    """Return (centre, one, other), with the neutrinos at centre + one cos + other sin; or NaN."""
    own, cross, of_b = minkowski(lepton, lepton), minkowski(lepton, b), minkowski(b, b)

    def in_plane(with_lepton: Array, with_b: Array) -> Array:
        parts = (cross * with_b - of_b * with_lepton) * lepton + (
            cross * with_lepton - own * with_b
        ) * b
        return np.asarray(parts / (cross * cross - own * of_b))

    centre = in_plane(*_products(lepton, b, w_mass, top_mass))
    radius2 = np.where(centre[0] > 0, minkowski(centre, centre), np.nan)
    one = np.concatenate((0 * b[:1], np.cross(lepton[1:], b[1:], axis=0)))
    other = -in_plane(lepton[0], b[0])
    other[0] += 1
    one, other = (axis * np.sqrt(-radius2 / minkowski(axis, axis)) for axis in (one, other))
    return centre, one, other


def _quartic_roots(a: Array, b: Array, c: Array, d: Array) -> Array:
    """Of x^4 + a x^3 + b x^2 + c x + d, by Ferrari's method: (4, ...), NaN where not real."""
    p, q = b - 3 * a * a / 8, c - a * b / 2 + a * a * a / 8
    r = d - a * c / 4 + a * a * (b / 16 - 3 * a * a / 256)
    # The largest root m of the resolvent cubic, which is never negative.
    third, half = -p * p / 36 - r / 3, p * (p * p / 216 - r / 6) + q * q / 16
    gap = half * half + third * third * third
    cube = np.cbrt(half + np.copysign(np.sqrt(abs(gap)), half))
    size = np.sqrt(abs(third))
    of_three = 2 * size * np.cos(np.arccos((half / (size * size * size)).clip(-1, 1)) / 3)
    m = np.where(gap > 0, cube - third / cube, of_three) - p / 3
    s = np.sqrt(2 * m)
    halves = [(side * s, np.sqrt(-2 * (p + m + side * q / s))) for side in (1, -1)]
    return np.stack([(mid + side * root) / 2 - a / 4 for mid, root in halves for side in (1, -1)])


def explaining(leptons: Array, b: Array, met: Array, w_mass: Array, top_mass: float) -> Array:
    """The up to four pairs of neutrinos that sum to MET, (4, side, 4, ...); NaN for the rest.

    The second axis of ``leptons`` and ``b``, and the first of ``w_mass``, is the side.
    """
    centre, one, other = ellipse(leptons, b, w_mass, top_mass)
    (ax, ay), (bx, by) = one[1:3, 1], other[1:3, 1]

    def on_second(vector: Array) -> Array:
        """A transverse vector in units of the second ellipse's axes."""
        x, y = vector
        return np.asarray(np.stack((x * by - y * bx, y * ax - x * ay)) / (ax * by - ay * bx))

    # With t = tan(angle / 2) on the first, the second's (cos, sin) times 1 + t^2 is quadratic.
    left, cos, sin = (on_second(x) for x in (met - centre[1:3].sum(1), one[1:3, 0], other[1:3, 0]))
    high, middle, low = left + cos, -2 * sin, left - cos
    first = (high * high).sum(0) - 1
    second = (middle * middle + 2 * high * low).sum(0) - 2
    others = 2 * (high * middle).sum(0), second, 2 * (middle * low).sum(0), (low * low).sum(0) - 1
    t = _quartic_roots(*(x / first for x in others))
    angle = np.stack((1 - t * t, 2 * t)) / (1 + t * t)
    partner = left[:, None] - cos[:, None] * angle[0] - sin[:, None] * angle[1]
    # Rounding can leave a root that is none.
    partner = np.where(abs((partner * partner).sum(0) - 1) < 1e-3, partner, np.nan)
    cosines, sines = np.stack((angle + 0 * partner, partner), 1)
    return np.asarray(centre[:, :, None] + one[:, :, None] * cosines + other[:, :, None] * sines)
