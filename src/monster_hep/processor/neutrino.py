"""Selection, both neutrinos, rows and histograms for each chunk of a coffea job."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from inspect import signature
from pathlib import Path
from typing import Any, Literal

import awkward as ak
import hist
import numpy as np
from coffea.processor import ProcessorABC

from monster_hep.batch import FlatResult
from monster_hep.columnar.columns import Array, Column
from monster_hep.columnar.objects import Objects
from monster_hep.columnar.vectors import four_vectors
from monster_hep.errors import InputError
from monster_hep.io.nanoevents import select_objects, truth_neutrino
from monster_hep.io.writer import output_columns
from monster_hep.processor.rows import Chunk, Rows, warn_of_leftovers, write_chunk
from monster_hep.processor.spectra import Vectors, fill_histograms
from monster_hep.reconstructor import NeutrinoReconstructor
from monster_hep.wmass import solve_w_mass, solve_w_mass_flat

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

    Args:
        reco: The reconstructor; by default, that of the default model.
        select: Your own selection: a function from events to ``Objects`` with a row per event.
        output: A folder to write the rows to, one file a chunk, instead of returning them.
        file_format: Of those files.
        keep_rows: Whether to return the rows when there is no ``output``.
        **selection: Without ``select``, the options of ``select_objects``, such as ``btag``.
            Unless told otherwise, it uses truth and ``genWeight`` where a file has them.
    """

    def __init__(
        self,
        reco: NeutrinoReconstructor | None = None,
        *,
        select: Callable[[ak.Array], Objects] | None = None,
        output: str | os.PathLike[str] | None = None,
        file_format: Literal["root", "parquet"] = "root",
        keep_rows: bool = True,
        **selection: Any,
    ) -> None:
        signature(select_objects).bind(None, **selection)  # fail here, not on a worker
        if select is not None and selection:
            raise InputError(f"select replaces the built-in selection: drop {', '.join(selection)}")
        if file_format not in ("root", "parquet"):
            raise InputError(f"file_format is 'root' or 'parquet', not {file_format!r}")
        self.reco = reco or NeutrinoReconstructor()
        self._select = select
        self._selection = selection
        self._output = None if output is None else Path(output).absolute()  # workers run elsewhere
        self._file_format = file_format
        self._keep_rows = keep_rows

    def add_columns(self, events: ak.Array) -> Objects:
        """Set ``events["Neutrino"]`` and ``events["NeutrinoW"]``; return the objects used."""
        objects = self._objects(events)
        events["Neutrino"] = self.reco(**objects.arguments())
        events["NeutrinoW"] = solve_w_mass(objects.lepton, objects.met)
        return objects

    def process(self, events: ak.Array) -> dict[str, dict[str, Any]]:
        """The result for one chunk."""
        objects = self._objects(events)
        chunk = Chunk.of(events)
        network = self.reco.flat(**objects.arguments())
        baseline = solve_w_mass_flat(objects.lepton, objects.met)
        counts = Counter(network.counts())

        usable = network.valid & baseline.valid
        weight = _weights(objects.weight, len(events))
        sum_of_weights = float(len(events))
        if weight is not None:
            finite = np.isfinite(weight)
            sum_of_weights = float(weight.sum(where=finite))
            damaged = int(np.count_nonzero(network.valid & ~finite))
            counts.update(ok=-damaged, bad_weight=damaged)
            usable &= finite
        result: dict[str, Any] = {
            "histograms": _histograms(objects, network, baseline, weight, usable),
            "counts": +counts,
            "sum_of_weights": sum_of_weights,
            "fingerprints": {self.reco.fingerprint},
        }

        if self._output is not None or self._keep_rows:
            columns = output_columns(_ids(events, objects, chunk), network, baseline)
            result |= self._deliver(chunk, columns)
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

    def _objects(self, events: ak.Array) -> Objects:
        if not isinstance(events, ak.Array):
            raise InputError(
                "NeutrinoProcessor takes virtual or eager events: run it in a Runner, with "
                "DaskExecutor for a cluster. With mode='dask', call the reconstructor directly"
            )
        if self._select is None:
            return self._select_built_in(events)
        objects = self._select(events)
        if not isinstance(objects, Objects) or len(objects.lepton) != len(events):
            raise InputError(
                "select must return mh.Objects with a row for every event: to reject events, "
                "use ak.mask(lepton, passed) instead of slicing"
            )
        if objects.event is None and "event" in events.fields:
            objects = replace(objects, event=events["event"])
        return objects

    def _select_built_in(self, events: ak.Array) -> Objects:
        options: dict[str, Any] = {
            "weight": "genWeight" if "genWeight" in events.fields else None,
            "extras": self.reco.info.extras,
        } | self._selection
        objects = select_objects(events, **options)
        if "truth" not in options:
            with suppress(InputError):  # collision data has none
                return replace(objects, truth=truth_neutrino(events))
        return objects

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


def _ids(events: ak.Array, objects: Objects, chunk: Chunk) -> dict[str, Any]:
    ids = {name: events[name] for name in ("run", "luminosityBlock") if name in events.fields}
    if objects.event is not None:
        ids["event"] = objects.event
    ids = {name: Column.of(name, ak.Array(values)).per_event() for name, values in ids.items()}
    return ids | {"entry": np.arange(chunk.start, chunk.stop)}


def _weights(weight: Any, length: int) -> Array | None:
    if weight is None:
        return None
    if np.isscalar(weight):
        return np.full(length, weight, np.float64)
    if len(weight) != length:
        raise InputError(f"weight has {len(weight)} rows for {length} events: give one an event")
    return Column.of("weight", ak.values_astype(weight, np.float64)).per_event()


def _histograms(
    objects: Objects, network: FlatResult, baseline: FlatResult, weight: Array | None, usable: Array
) -> dict[str, hist.Hist[Any]]:
    rows = np.flatnonzero(usable)

    def chosen(pt: Array, eta: Array, phi: Array, mass: Array) -> Vectors:
        # Single precision is ample for binning, and halves the cost of the kinematics.
        pt, eta, phi, mass = (x[rows].astype(np.float32, copy=False) for x in (pt, eta, phi, mass))
        return pt, eta, phi, mass

    neutrinos = {
        method: chosen(*(result.columns[name] for name in ("pt", "eta", "phi", "mass")))
        for method, result in (("network", network), ("baseline", baseline))
    }
    if objects.truth is not None:
        if len(objects.truth) != len(usable):
            raise InputError(f"truth has {len(objects.truth)} rows for {len(usable)} events")
        neutrinos["truth"] = chosen(*four_vectors(objects.truth, "truth"))
    lepton = chosen(*four_vectors(objects.lepton, "lepton"))
    return fill_histograms(lepton, neutrinos, None if weight is None else weight[rows])
