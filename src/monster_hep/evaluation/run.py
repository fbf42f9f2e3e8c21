"""``evaluate``: files and models in, an ``Evaluation`` out."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import hist
import numpy as np
from tqdm import tqdm

from monster_hep import __version__
from monster_hep.analysis.spectra import Histogram
from monster_hep.analysis.streaming import iterate_events
from monster_hep.atomic import atomic_path, destination
from monster_hep.errors import InputError
from monster_hep.evaluation.bootstrap import Estimate
from monster_hep.evaluation.collect import CHUNK_SIZE, collect, describe, joint_signature
from monster_hep.evaluation.comparison import (
    B_JET_EDGES,
    CATEGORY_EDGES,
    RESIDUAL_EDGES,
    Comparison,
)
from monster_hep.evaluation.prediction import TRUE_EVENT, TRUTH
from monster_hep.evaluation.report import html_report
from monster_hep.evaluation.tables import summary_tables
from monster_hep.evaluation.tops import LINEARITY_EDGES, PROBABILITY_EDGES, RESPONSE_EDGES
from monster_hep.events.flat import Events
from monster_hep.events.objects import Objects
from monster_hep.inference.baselines import LABELS
from monster_hep.inference.engine import even_chunks
from monster_hep.inference.reconstructor import NeutrinoReconstructor
from monster_hep.io.inputs import Inputs, resolve_inputs
from monster_hep.io.options import ReadOptions

Model = str | os.PathLike[str] | NeutrinoReconstructor


@dataclass(frozen=True)
class Evaluation:
    """The result of ``evaluate``. Printing it gives the tables.

    Attributes:
        comparison: Every figure, as ``Estimate`` objects with a ``value`` and an ``error``.
        counts: The number of events left after each requirement.
        facts: The files, options and model fingerprints.
    """

    comparison: Comparison
    counts: dict[str, int]
    facts: dict[str, str]

    @property
    def histograms(self) -> dict[str, Histogram]:
        """Weighted spectra by quantity, each with a ``method`` axis that includes the truth."""
        return self.comparison.histograms

    def to_dict(self) -> dict[str, Any]:
        """All figures and histograms as plain data; None stands for undefined or unbounded."""
        comparison = self.comparison
        figures = ("accuracy", "masses", "coverage", "b_accuracy")
        binned = ("binned", "binned_coverage", "binned_b_accuracy")
        content = {
            "facts": self.facts,
            "counts": self.counts,
            **{name: getattr(comparison, name) for name in (*figures, *binned)},
            "edges": dict(zip(binned, (RESIDUAL_EDGES, CATEGORY_EDGES, B_JET_EDGES), strict=True)),
            "histograms": self.histograms,
        }
        if tops := comparison.tops:
            names = ("summary", "assignment", "calibration", "linearity", "responses", "diagonals")
            edges = {"assignment": tops.jet_edges, "calibration": PROBABILITY_EDGES}
            edges_by_name = {"linearity": LINEARITY_EDGES, "responses": RESPONSE_EDGES}
            content["tops"] = {k: getattr(tops, k) for k in names} | {
                "edges": edges | edges_by_name
            }
        return {key: _plain(value) for key, value in content.items()}

    def write_json(self, path: str | os.PathLike[str]) -> None:
        """Write ``to_dict()`` as JSON."""
        _write(report_path(path, ".json"), json.dumps(self.to_dict(), indent=1, allow_nan=False))

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report, as one self-contained file."""
        facts = {"Events": describe(self.counts), **self.facts}
        _write(report_path(path, ".html"), html_report(self.comparison, facts))

    def __str__(self) -> str:
        tables = summary_tables(self.comparison).values()
        masses = [
            f"{key}: {text}" for key, text in self.facts.items() if key.startswith("Top mass")
        ]
        heading = "\n".join([f"Events: {describe(self.counts)}", *masses])
        return "\n\n".join([heading, *map(str, tables)])


def evaluate(
    inputs: Inputs | Objects,
    *,
    read: ReadOptions | None = None,
    models: Model | Sequence[Model] | Mapping[str, Model] = ("default", "paper"),
    progress: bool = False,
) -> Evaluation:
    """Compare models and their classical baselines with the truth, all on the same events.

    Args:
        inputs: Simulated files (paths, globs or filesets), or ``Objects`` with a truth.
        read: How to read and select from files. Without a ``truth``, the layout's own is used;
            the extra inputs are those that the models take.
        models: Model names, model files or reconstructors; a mapping gives them labels.
        progress: Whether to show a progress bar on a terminal.

    Raises:
        InputError: If the input has no truth, or no event passes the selection.

    Examples:
        >>> import monster_hep as mh
        >>> accuracy = evaluate(mh.sample_path(), models="default").comparison.accuracy
        >>> accuracy["default"]["p68"].value < accuracy["W-mass baseline"]["p68"].value
        True
    """
    recos = _labelled(models)
    facts = {"Version": f"monster_hep {__version__}"}
    signature = joint_signature(recos.values())
    chunks: Iterable[Events]
    if isinstance(inputs, Objects):
        if read is not None:
            raise InputError("read applies to files: leave it out, and select the objects yourself")
        events = inputs.flat(signature)
        chunks = map(events.read, even_chunks(len(events), CHUNK_SIZE))
    else:
        read, files = read or ReadOptions(), resolve_inputs(inputs)
        needed = replace(read, truth=read.truth or "auto", extras=signature.extras)
        chunks = iterate_events(files, needed, signature, CHUNK_SIZE)
        facts["Files"] = "\n".join(map(str, files))
        options = [f"{name} = {value}" for name, value in asdict(read).items() if value]
        facts["Options"] = "\n".join(options) or "none"
    for name, reco in recos.items():
        facts[f"Model {name}"] = f"estimator {reco.estimator}, fingerprint {reco.fingerprint}"
        facts[f"Top mass in {name}"] = reco.info.describe_top_mass()
    with tqdm(chunks, "evaluate", unit=" chunks", disable=None if progress else True) as bar:
        sample, predictions, counts = collect(bar, recos)
    return Evaluation(Comparison(sample, predictions), counts, facts)


def _labelled(
    models: Model | Sequence[Model] | Mapping[str, Model],
) -> dict[str, NeutrinoReconstructor]:
    if isinstance(models, str | os.PathLike | NeutrinoReconstructor):
        models = [models]
    if isinstance(models, Mapping):
        pairs = list(models.items())
    else:
        pairs = [
            (model.estimator if isinstance(model, NeutrinoReconstructor) else str(model), model)
            for model in models
        ]
    if not pairs:
        raise InputError("models is empty: name at least one, such as 'default'")
    recos = {}
    for label, model in pairs:
        if label in recos or label in (*LABELS, TRUTH, TRUE_EVENT):
            raise InputError(f"two methods are labelled {label!r}: give each model its own label")
        recos[label] = (
            model if isinstance(model, NeutrinoReconstructor) else NeutrinoReconstructor(model)
        )
    return recos


def _plain(value: Any) -> Any:
    match value:
        case Estimate():
            return _plain({"value": value.value, "error": value.error})
        case hist.Hist():
            methods, axis = value.axes
            return {
                "edges": axis.edges.tolist(),
                "values": dict(zip(methods, value.values().tolist(), strict=True)),
                "variances": dict(
                    zip(methods, np.asarray(value.variances()).tolist(), strict=True)
                ),
            }
        case np.ndarray():
            return _plain(value.tolist())
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case float() if not math.isfinite(value):
            return None
    return value


def report_path(output: str | os.PathLike[str], suffix: str | None = None) -> Path:
    """Return the path of a report or of the figures, unless it would replace anything else."""
    marks = {".html": "<title>Neutrino reconstruction", ".json": '"Version": "monster_hep'}
    mark = marks.get(suffix or Path(output).suffix.lower())
    if mark is None:
        raise InputError(f"{output} must end in .html (the report) or .json (the figures)")

    def is_ours(path: Path) -> bool:
        with path.open(encoding="utf-8") as file:
            return mark in file.read(400)

    return destination(output, "an evaluation", is_ours)


def _write(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")
