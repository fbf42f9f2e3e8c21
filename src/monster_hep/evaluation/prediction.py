"""What an evaluation compares: each method's flat answers for the events of one sample."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias

import awkward as ak
import numpy as np

from monster_hep.arrays import Array, Positions
from monster_hep.events.flat import Events, FlatResult
from monster_hep.events.objects import filled
from monster_hep.events.padding import PaddedEvents
from monster_hep.events.results import result_records
from monster_hep.model.signature import DIRECTION, Signature
from monster_hep.physics.kinematics import Momentum

if TYPE_CHECKING:
    from monster_hep.inference.posterior import Posterior

BASELINE = "W-mass baseline"
TRUTH = "True neutrino"
INTERVAL_COMPONENTS = ("px", "py", "pz")
ETA_GRID = np.linspace(-5, 5, 201)
EXAMPLE_EVENTS = 6
# The truth's rank among 99 draws is uniform on 0 to 99, so 16 to 83 is exactly the central 68%.
_DRAWS, _CENTRAL_RANKS = 99, (16, 83)

Sample: TypeAlias = PaddedEvents[Array]
Prediction: TypeAlias = dict[str, Array]
"""A method's vector rows and, where it has them, these of its first vector:

``dp68``; ``b_slot``, the leptonic b's or -1; ``log_density`` at the truth; ``in_px`` and so on,
whether the 68% interval holds the truth; ``eta_density`` on ``ETA_GRID``, for a few events.
"""


def leading(signature: Signature) -> str:
    """What the first vector's columns start with."""
    return next(iter(signature.vectors.values()))


def prediction_of(result: FlatResult, rows: Positions, sample: Sample) -> Prediction:
    """A result's answers at the rows that make up ``sample``."""
    signature, columns = result.signature, result.columns
    found = {name: columns[name][rows].astype(np.float64) for name in signature.vector_rows}
    for name in signature.named("radius"):
        found["dp68"] = columns[name][rows]
    return found | (
        {"b_slot": sample.slot_of(columns["b_index"][rows])} if "b_index" in columns else {}
    )


def posterior_figures(
    posterior: "Posterior", events: Events, signature: Signature, rows: Array, examples: int
) -> Prediction:
    """The log density, the intervals' verdicts and the first events' eta marginals."""
    truth, prefix = events.true_rows(signature), leading(signature)
    vectors = {p + k: x for p in signature.vectors.values() for k, x in _fields(truth, p).items()}
    log_density = posterior.log_prob(ak.Array(result_records(vectors, signature, "Truth")))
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


def _fields(columns: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    return Momentum.of(columns, prefix)._asdict()
