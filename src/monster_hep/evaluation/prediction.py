"""What an evaluation compares: each method's flat answers for the events of one sample."""

from typing import TYPE_CHECKING, TypeAlias

import awkward as ak
import numpy as np

from monster_hep.arrays import Array, Positions
from monster_hep.events.flat import Events, FlatResult
from monster_hep.events.objects import filled
from monster_hep.events.padding import PaddedEvents, in_order
from monster_hep.events.results import records
from monster_hep.model.signature import DIRECTION, JOINT, Signature
from monster_hep.physics.kinematics import Momentum

if TYPE_CHECKING:
    from monster_hep.inference.posterior import Posterior

TRUTH, TRUE_EVENT = "True neutrino", "Truth"
INTERVAL_COMPONENTS = ("px", "py", "pz")
ETA_GRID = np.linspace(-5, 5, 201)
EXAMPLE_EVENTS = 6
# The truth's rank among 99 draws is uniform on 0 to 99, so 16 to 83 is exactly the central 68%.
_DRAWS, _CENTRAL_RANKS = 99, (16, 83)

Sample: TypeAlias = PaddedEvents[Array]
Prediction: TypeAlias = dict[str, Array]
"""A method's vector rows and, where it has them, these of its first vector:

``dp68``; ``ROLE_slot`` or -1; ``log_density`` at the true neutrinos; ``in_px`` and so on,
whether the 68% interval holds the truth; ``eta_density`` on ``ETA_GRID``, for a few events. For
ttbar, also ``m_tt``, ``m_tt_error`` and ``prob``. Without a solution they are NaN.
"""


def leading(signature: Signature) -> str:
    """What the first vector's columns start with."""
    return next(iter(signature.vectors.values()))


def prediction_of(result: FlatResult, rows: Positions, sample: Sample) -> Prediction:
    """A result's answers at the rows that make up ``sample``."""
    signature, columns = result.signature, result.columns
    names = [*signature.vector_rows, *(k for k in ("m_tt", "m_tt_error", JOINT) if k in columns)]
    found = {k: np.where(result.valid, columns[k], np.float64("nan"))[rows] for k in names}
    for name in signature.named("radius"):
        found["dp68"] = columns[name][rows]
    slots = [sample.slot_of(columns[name][rows]) for name in signature.named("jet")]
    if signature.alike:
        one, other = signature.alike
        slots[one], slots[other] = in_order(slots[one], slots[other])
    return found | {f"{role}_slot": x for role, x in zip(signature.roles, slots, strict=True)}


def posterior_figures(
    posterior: "Posterior", events: Events, signature: Signature, rows: Array, examples: int
) -> Prediction:
    """The log density, the intervals' verdicts and the first events' eta marginals."""
    truth, prefix = events.true_rows(signature), leading(signature)
    vectors = {
        k: records(Momentum.of(truth, signature.vectors[k])._asdict())
        for k in signature.named("vector")
    }
    log_density = posterior.log_prob(
        ak.Array(records(vectors) if prefix else next(iter(vectors.values())))
    )
    draws = posterior.sample(_DRAWS)[rows]
    draws = draws[prefix.removesuffix("_")] if prefix else draws
    drawn = Momentum.of({name: filled(draws[name], np.nan) for name in DIRECTION}).cartesian()
    true = Momentum.of(truth, prefix).take(rows).cartesian()
    figures = {"log_density": filled(log_density, np.nan)[rows]}
    for name, x, t in zip(INTERVAL_COMPONENTS, drawn[1:], true[1:], strict=True):
        rank = (x < t[:, None]).sum(axis=1)
        figures[f"in_{name}"] = (rank >= _CENTRAL_RANKS[0]) & (rank <= _CENTRAL_RANKS[1])
    marginal = posterior.take(rows[:examples]).marginal(f"{prefix}eta", ETA_GRID)
    return figures | {"eta_density": np.reshape(marginal.to_list(), (-1, len(ETA_GRID)))}
