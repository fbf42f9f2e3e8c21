"""Selection, both neutrinos, rows and histograms for each chunk of a coffea job."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
from coffea.processor import ProcessorABC

from monster_hep.analysis import spectra
from monster_hep.analysis.chunks import (
    NOMINAL,
    Reconstruction,
    output_columns,
    reconstruct,
    with_baseline,
)
from monster_hep.analysis.nanoevents import Branches
from monster_hep.analysis.selection import select
from monster_hep.arrays import Array, Mask
from monster_hep.errors import InputError
from monster_hep.events.arguments import spelt_out
from monster_hep.events.buffers import column_of
from monster_hep.events.flat import Events
from monster_hep.events.objects import Objects
from monster_hep.inference.method import call
from monster_hep.inference.reconstructor import NeutrinoReconstructor
from monster_hep.io.options import ReadOptions
from monster_hep.io.plan import Plan
from monster_hep.io.writer import FileFormat
from monster_hep.model.signature import VECTOR
from monster_hep.options import accepts, checked_call
from monster_hep.physics.kinematics import Momentum
from monster_hep.processor.rows import Chunk, Rows, warn_of_leftovers, write_chunk

_VERSION = version("monster-hep")


class NeutrinoProcessor(ProcessorABC):  # type: ignore[misc]
    """Reconstruct each event's neutrino with the network and with the W-mass constraint.

    The result maps each dataset to:

    - ``histograms``: ``pt``, ``eta``, ``phi``, ``energy``, ``pz`` and ``w_mass``, and the
      residuals ``delta_pt`` to ``delta_pz`` and ``delta_p``, each with a ``method`` axis;
    - ``rows`` (a ``Rows``) or, with ``output``, ``files``: a row for every input entry;
    - ``counts``: events by outcome, such as ``ok``, ``no_lepton`` and ``bad_jet``;
    - ``sum_of_weights``: over all events, selected or not;
    - ``fingerprints``: a set that holds the reconstructor's fingerprint.

    Without ``select``, it takes the fields of ``ReadOptions`` as keywords. Unless told otherwise,
    it uses truth and ``genWeight`` where a file has them.

    Args:
        reco: The reconstructor; by default, that of the default model.
        select: Your own selection: a function from events to ``Objects`` with a row per event.
        output: A folder to write the rows to, one file a chunk, instead of returning them.
        file_format: Of those files.
        keep_rows: Whether to return the rows when there is no ``output``.

    Examples:
        >>> import monster_hep as mh
        >>> NeutrinoProcessor(min_jets=4).process(mh.sample_events())["events"]["counts"]
        Counter({'ok': 1261, 'no_lepton': 739})
    """

    @accepts(ReadOptions, without=("tree",))
    @checked_call
    def __init__(
        self,
        reco: NeutrinoReconstructor | None = None,
        *,
        select: Callable[[ak.Array], Objects] | None = None,
        output: str | os.PathLike[str] | None = None,
        file_format: FileFormat = "root",
        keep_rows: bool = True,
        options: dict[str, Any],
    ) -> None:
        if select is not None and options:
            raise InputError(f"select replaces the built-in selection: drop {', '.join(options)}")
        self.reco = reco or NeutrinoReconstructor()
        self._select, self._given = select, set(options)
        self._read = ReadOptions(**{"extras": self.reco.signature.extras, **options})
        self._output = None if output is None else Path(output).absolute()  # workers run elsewhere
        self._file_format = file_format
        self._keep_rows = keep_rows

    def add_columns(self, events: ak.Array) -> Objects:
        """Set ``events["Neutrino"]`` and ``events["NeutrinoW"]``; return the objects used."""
        objects = self._own_objects(events)
        if objects is None:
            objects = (branches := Branches(events)).objects(self._plan(branches))
        for method in with_baseline(self.reco).values():
            arguments = spelt_out(objects.arguments())
            if not method.signature.jets:
                arguments = {name: arguments[name] for name in ("lepton", "met")}
            events[method.signature.collection] = call(method, arguments, "GeV")
        return objects

    def process(self, events: ak.Array) -> dict[str, dict[str, Any]]:
        """The result for one chunk."""
        flat, chunk = self._flat(events), Chunk.of(events)
        variations = reconstruct({NOMINAL: flat}, with_baseline(self.reco))
        nominal = variations[NOMINAL]
        counts, usable = Counter(nominal.results["network"].counts()), nominal.answered
        sum_of_weights = float(len(events))
        if flat.weight is not None:
            finite = np.isfinite(flat.weight)
            sum_of_weights = float(flat.weight.sum(where=finite, dtype=np.float64))
            damaged = int(np.count_nonzero(nominal.results["network"].valid & ~finite))
            counts.update(ok=-damaged, bad_weight=damaged)
            usable &= finite
        result: dict[str, Any] = {
            "histograms": _histograms(nominal, usable),
            "counts": +counts,
            "sum_of_weights": sum_of_weights,
            "fingerprints": {self.reco.fingerprint},
        }
        if self._output is not None or self._keep_rows:
            result |= self._deliver(chunk, output_columns(_ids(events, flat, chunk), variations))
        return {chunk.dataset: result}

    def postprocess(self, accumulator: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        """Put the files in order, and refuse checkpoints that another model made."""
        for dataset, result in accumulator.items():
            if others := result["fingerprints"] - {self.reco.fingerprint}:
                raise InputError(
                    f"{dataset} has checkpoints of another model or estimator ({min(others)}): "
                    "put reco.fingerprint in the name of the checkpoint folder"
                )
            if "files" in result:
                result["files"].sort()
                warn_of_leftovers(result["files"])
        return accumulator

    def _own_objects(self, events: ak.Array) -> Objects | None:
        if not isinstance(events, ak.Array):
            raise InputError(
                "NeutrinoProcessor takes virtual or eager events: run it in a Runner, with "
                "DaskExecutor for a cluster. With mode='dask', call the reconstructor directly"
            )
        if self._select is None:
            return None
        objects = self._select(events)
        if not isinstance(objects, Objects) or len(objects.lepton) != len(events):
            raise InputError(
                "select must return mh.Objects with a row for every event: to reject events, "
                "use ak.mask(lepton, passed) instead of slicing"
            )
        if objects.event is None and "event" in events.fields:
            objects = replace(objects, event=events["event"])
        return objects

    def _plan(self, branches: Branches) -> Plan:
        read, signature = self._read, self.reco.signature
        if "weight" not in self._given and "genWeight" in branches.paths:
            read = replace(read, weight=("genWeight",))
        if "truth" not in self._given:
            with suppress(InputError):  # collision data has none
                return branches.plan(replace(read, truth="auto"), signature).without_labels()
        return branches.plan(read, signature)

    def _flat(self, events: ak.Array) -> Events:
        if (objects := self._own_objects(events)) is not None:
            return objects.flat(self.reco.signature)
        plan = self._plan(branches := Branches(events))
        return select(plan, branches.columns(plan.branches))

    def _deliver(self, chunk: Chunk, columns: dict[str, Array]) -> dict[str, Any]:
        if self._output is None:
            return {"rows": Rows(((chunk, columns),))}
        if chunk.start == chunk.stop:
            return {"files": []}
        about = {
            "version": _VERSION,
            "fingerprint": self.reco.fingerprint,
            "estimator": self.reco.estimator,
            "inputs": [Path(chunk.source).name],
        }
        return {"files": [str(write_chunk(self._output, self._file_format, chunk, columns, about))]}


def _ids(events: ak.Array, flat: Events, chunk: Chunk) -> dict[str, Array]:
    names = [name for name in ("run", "luminosityBlock") if name in events.fields]
    ids = {name: column_of(name, events[name]).per_event() for name in names}
    ids |= {} if flat.numbers is None else {"event": flat.numbers}
    return ids | {"entry": np.arange(chunk.start, chunk.stop)}


def _histograms(nominal: Reconstruction, usable: Mask) -> dict[str, spectra.Histogram]:
    events, signature = nominal.events, nominal.results["network"].signature
    rows = slice(0, len(usable)) if usable.all() else np.flatnonzero(usable)
    lepton = Momentum.of(events.columns, "lepton_").take(rows).astype(np.float32)
    weight = None if events.weight is None else events.weight[rows]

    def quantities(columns: dict[str, Array]) -> spectra.Quantities:
        # Single precision is ample for binning, and halves the cost of the kinematics.
        used = {k: x[rows].astype(np.float32) for k, x in columns.items() if k.endswith(VECTOR)}
        return spectra.quantities(signature, used, lepton)

    histograms = spectra.book(signature, list(nominal.results), "truth")
    histograms.pop("top_mass", None)
    if events.truth:
        truth = quantities(events.true_rows(signature))
        known = np.flatnonzero(events.has_truth(signature)[rows])
        spectra.fill_spectra(histograms, "truth", truth, weight)
    for method, result in nominal.results.items():
        spectra.fill_spectra(histograms, method, found := quantities(result.columns), weight)
        if events.truth:
            misses = spectra.residuals(signature, found, truth)
            spectra.fill_spectra(histograms, method, misses, weight, known)
    return histograms
