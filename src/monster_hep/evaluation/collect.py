"""From selected objects to a ``Sample``, and from models to their ``Prediction``."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from monster_hep import kinematics
from monster_hep.batch import EVENT_ROWS, JET_ROWS, FlatResult
from monster_hep.cleaning import JetCuts
from monster_hep.columnar.adapter import Adapter, Needs
from monster_hep.columnar.columns import filled
from monster_hep.columnar.objects import Objects
from monster_hep.columnar.vectors import four_vectors
from monster_hep.errors import InputError
from monster_hep.evaluation.bootstrap import Array
from monster_hep.evaluation.sample import (
    BASELINE,
    ETA_GRID,
    Prediction,
    Sample,
    concatenate,
    massless,
)
from monster_hep.padding import pad_usable, slot_of
from monster_hep.reconstructor import NeutrinoReconstructor
from monster_hep.wmass import solve_w_mass_flat

EXAMPLE_EVENTS = 6
CHUNK_SIZE = 20_000
# The truth's rank among 99 draws is uniform on 0 to 99, so 16 to 83 is exactly the central 68%.
_DRAWS, _CENTRAL_RANKS = 99, (16, 83)


class Events:
    """Objects that all have a lepton, MET and a true neutrino, with their ``sample``."""

    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        arguments = {name: getattr(objects, name) for name in ("lepton", "jets", "met", "btag")}
        _, event, jets, index = pad_usable(Adapter(arguments, Needs()), JetCuts())
        self._index_as_passed = index
        labels = (
            np.full(len(objects.lepton), -1) if objects.leptonic_b is None else objects.leptonic_b
        )
        self.sample = Sample(
            truth=massless(*four_vectors(objects.truth, "truth")[:3]),
            lepton=event[:4].T.astype(np.float64),
            met=event[EVENT_ROWS.index("met_pt")].copy(),
            jets=jets[:4].T,
            btag=jets[JET_ROWS.index("btag")].T > 0,
            leptonic_b=slot_of(filled(labels, -1), index),
            weight=_weights(objects),
        )

    def baseline(self) -> Prediction:
        """The W-mass solution."""
        return Prediction(_neutrino(solve_w_mass_flat(self.objects.lepton, self.objects.met)))

    def predict(self, reco: NeutrinoReconstructor) -> Prediction:
        """A model's point estimate, and its radius and b jet if it gives them."""
        return self.prediction(reco.flat(**_arguments(self.objects, reco)))

    def prediction(self, result: FlatResult) -> Prediction:
        """The same, from answers that are already computed."""
        b_index = result.columns.get("b_index")
        b_slot = None if b_index is None else slot_of(b_index, self._index_as_passed)
        return Prediction(_neutrino(result), b_slot, result.columns.get("dp68"))

    def with_posterior(
        self, prediction: Prediction, reco: NeutrinoReconstructor, examples: int = EXAMPLE_EVENTS
    ) -> Prediction:
        """Add the log density, the intervals' verdicts and the first events' eta marginals."""
        posterior = reco.posterior(**_arguments(self.objects, reco))
        draws = posterior.sample(_DRAWS)
        drawn = kinematics.to_cartesian(*(filled(draws[k], np.nan) for k in ("pt", "eta", "phi")))
        truth = kinematics.to_cartesian(*self.sample.truth.T[:3])
        rank = np.stack([(x < t[:, None]).sum(axis=1) for x, t in zip(drawn, truth, strict=True)])
        first = take(self.objects, slice(examples))
        marginal = reco.posterior(**_arguments(first, reco)).marginal("eta", ETA_GRID)
        return replace(
            prediction,
            log_density=filled(posterior.log_prob(self.objects.truth), np.nan),
            in_interval=((rank >= _CENTRAL_RANKS[0]) & (rank <= _CENTRAL_RANKS[1])).T,
            eta_density=np.reshape(marginal.to_list(), (-1, len(ETA_GRID))),
        )


def collect(
    chunks: Iterable[Objects], models: Mapping[str, NeutrinoReconstructor]
) -> tuple[Sample, dict[str, Prediction], dict[str, int]]:
    """Run every model and the baseline on the events that all of them answer.

    Returns:
        The sample, the predictions by name, and the number of events left after each requirement.
    """
    samples: list[Sample] = []
    parts: dict[str, list[Prediction]] = {name: [] for name in (*models, BASELINE)}
    counts = dict.fromkeys(("read", "selected", "with truth", "answered by every method"), 0)
    for chunk in chunks:
        selected, usable = usable_rows(chunk)
        objects = take(chunk, usable)
        results = {name: reco.flat(**_arguments(objects, reco)) for name, reco in models.items()}
        answered = np.all([result.valid for result in results.values()], axis=0)
        for key, count in zip(
            counts, (len(usable), selected.sum(), usable.sum(), answered.sum()), strict=True
        ):
            counts[key] += int(count)
        if not answered.any():
            continue
        events = Events(take(objects, answered))
        examples = max(EXAMPLE_EVENTS - sum(map(len, samples[:EXAMPLE_EVENTS])), 0)
        for name, result in results.items():
            columns = {key: column[answered] for key, column in result.columns.items()}
            prediction = events.prediction(FlatResult(columns, result.status[answered]))
            parts[name].append(events.with_posterior(prediction, models[name], examples))
        parts[BASELINE].append(events.baseline())
        samples.append(events.sample)
    if not samples:
        raise InputError(
            f"no event is left to evaluate ({describe(counts)}): check the selection and the "
            "truth with `monster-hep inspect`"
        )
    return concatenate(samples), {name: concatenate(part) for name, part in parts.items()}, counts


def describe(counts: Mapping[str, int]) -> str:
    """The event counts of ``collect`` in one line."""
    return ", ".join(f"{count:,} {stage}" for stage, count in counts.items())


def usable_rows(objects: Objects) -> tuple[Array, Array]:
    """Which events have a sound lepton and MET, and which of those have a true neutrino too."""
    if objects.truth is None:
        raise InputError("evaluation needs the true neutrino: give the objects a truth")
    selected = solve_w_mass_flat(objects.lepton, objects.met).valid
    return selected, selected & np.isfinite(four_vectors(objects.truth, "truth")[:3]).all(axis=0)


def take(objects: Objects, rows: Array | slice) -> Objects:
    """Some events of ``objects``."""

    def pick(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: pick(column) for name, column in value.items()}
        return value if value is None or np.isscalar(value) else value[rows]

    return Objects(**{part.name: pick(getattr(objects, part.name)) for part in fields(objects)})


def _arguments(objects: Objects, reco: NeutrinoReconstructor) -> dict[str, Any]:
    """Each model gets only its own extra inputs, so that different models can be compared."""
    extras = {name: value for name, value in objects.extras.items() if name in reco.info.extras}
    return replace(objects, extras=extras).arguments()


def _weights(objects: Objects) -> Array:
    if objects.weight is None:
        return np.ones(len(objects.lepton))
    weight = filled(objects.weight, np.nan).astype(np.float64)
    if not np.isfinite(weight).all():
        raise InputError("an event's weight is missing or not finite: fix it, or give no weights")
    return weight


def _neutrino(result: FlatResult) -> Array:
    return massless(*(result.columns[name] for name in ("pt", "eta", "phi")))
