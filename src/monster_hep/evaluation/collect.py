"""Running every method over a sample, and keeping the events that all of them answer."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from monster_hep.analysis.chunks import reconstruct
from monster_hep.density.seen import TrainedEvents
from monster_hep.errors import InputError
from monster_hep.evaluation.prediction import (
    EXAMPLE_EVENTS,
    Prediction,
    Sample,
    posterior_figures,
    prediction_of,
)
from monster_hep.events.flat import Events
from monster_hep.events.padding import PaddedEvents, pad
from monster_hep.inference.baselines import baselines_for
from monster_hep.inference.method import Method
from monster_hep.inference.reconstructor import NeutrinoReconstructor
from monster_hep.model.info import JetCuts
from monster_hep.model.signature import Signature

CHUNK_SIZE = 20_000
_UNSEEN, _ANSWERED = "that trained no model", "answered by every method"


def joint_signature(recos: Iterable[NeutrinoReconstructor]) -> Signature:
    """A signature that reads all that any of some models does."""
    first, *others = signatures = [reco.signature for reco in recos]
    if any(each.final_state != first.final_state for each in others):
        raise InputError("the models reconstruct different final states: evaluate them apart")
    return replace(
        max(signatures, key=lambda each: len(each.roles)) if first.named("mass") else first,
        flavour=True,
        charge=any(each.charge for each in signatures),
        conditions={k: x for each in signatures for k, x in each.conditions.items()},
        jet_extras=tuple(sorted({name for each in signatures for name in each.jet_extras})),
        event_extras=tuple(sorted({name for each in signatures for name in each.event_extras})),
    )


def collect(
    chunks: Iterable[Events], recos: Mapping[str, NeutrinoReconstructor]
) -> tuple[Sample, dict[str, Prediction], dict[str, int]]:
    """Return the sample, the predictions by name, and how many events each requirement left.

    The sample's jets are those that any of the models is shown.
    """
    signature = joint_signature(recos.values())
    cuts = JetCuts(
        jet_min_pt=min(reco.info.cuts.jet_min_pt for reco in recos.values()),
        jet_max_eta=max(reco.info.cuts.jet_max_eta for reco in recos.values()),
    )
    samples: list[Sample] = []
    parts: dict[str, list[Prediction]] = defaultdict(list)
    counts = dict.fromkeys(("read", "selected", "with truth", _UNSEEN, _ANSWERED), 0)
    records = [TrainedEvents.of(model) for model in {reco.model for reco in recos.values()}]
    for chunk in chunks:
        if not chunk.truth:
            raise InputError("evaluation needs the true neutrino: give the objects a truth")
        selected = chunk.status == 0
        known = chunk.read(np.flatnonzero(selected & chunk.has_truth(signature)))
        padded = pad(known, signature, cuts)
        unseen = np.flatnonzero(~np.any([record.among(padded) for record in records], axis=0))
        events = known.read(unseen)
        methods: dict[str, Method] = {
            **recos,
            **baselines_for(signature, chunk.constants.get("top_mass")),
        }
        done = reconstruct(events, methods, posteriors=True)
        rows = np.flatnonzero(done.answered)
        left = (len(chunk), int(selected.sum()), len(known), len(events), len(rows))
        examples = max(EXAMPLE_EVENTS - counts[_ANSWERED], 0)
        counts = {key: counts[key] + n for key, n in zip(counts, left, strict=True)}
        if not len(rows):
            continue
        samples.append(sample := padded.take(unseen[rows]))
        if not np.isfinite(sample.weight).all():
            raise InputError("an event's weight is missing or not finite: fix it, or give none")
        figures = {
            posterior: posterior_figures(posterior, events, signature, rows, examples)
            for posterior in set(done.posteriors.values())
        }
        for name, result in done.results.items():
            further = figures[done.posteriors[name]] if name in recos else {}
            parts[name].append(prediction_of(result, rows, sample) | further)
    if counts[_UNSEEN] == counts["with truth"]:
        del counts[_UNSEEN]
    if not samples:
        raise InputError(
            f"no event is left to evaluate ({describe(counts)}): check the selection and the "
            "truth with `monster-hep inspect`"
        )
    predictions = {
        name: {key: np.concatenate([each[key] for each in part]) for key in part[0]}
        for name, part in parts.items()
    }
    return PaddedEvents.join(samples), predictions, counts


def describe(counts: Mapping[str, int]) -> str:
    """The event counts of ``collect`` in one line."""
    return ", ".join(f"{count:,} {stage}" for stage, count in counts.items())
