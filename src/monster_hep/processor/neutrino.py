"""Selection, both neutrinos, rows and histograms for each chunk of a coffea job."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import awkward as ak
import numpy as np
from coffea.processor import ProcessorABC

from monster_hep import __version__
from monster_hep.analysis import spectra
from monster_hep.analysis.audit import audit, choices_in, judge
from monster_hep.analysis.chunks import (
    NOMINAL,
    Reconstruction,
    event_ids,
    output_columns,
    reconstruct,
    with_baseline,
)
from monster_hep.analysis.nanoevents import Branches
from monster_hep.analysis.selection import read_ids, select
from monster_hep.analysis.tables import Fields
from monster_hep.arrays import Array, Mask
from monster_hep.atomic import writable
from monster_hep.errors import InputError
from monster_hep.events.arguments import spelt_out
from monster_hep.events.buffers import column_of
from monster_hep.events.conditions import check_top_mass
from monster_hep.events.flat import Events
from monster_hep.events.objects import Objects
from monster_hep.events.plausibility import Evidence
from monster_hep.inference.method import call
from monster_hep.inference.reconstructor import NeutrinoReconstructor
from monster_hep.io.identity import digest, identify
from monster_hep.io.inputs import InputFile
from monster_hep.io.layout import load_layout
from monster_hep.io.options import ReadOptions
from monster_hep.io.plan import Plan
from monster_hep.io.writer import FileFormat
from monster_hep.model.signature import VECTOR
from monster_hep.options import accepts, checked_call
from monster_hep.physics.kinematics import Momentum
from monster_hep.processor.folder import ChunkFiles
from monster_hep.processor.merging import SHARES, fileset_order, settle, share_of
from monster_hep.processor.rows import Chunk, Rows


class NeutrinoProcessor(ProcessorABC):  # type: ignore[misc]
    """Reconstruct each event with a network and with its classical baseline.

    The result maps each dataset to:

    - ``histograms``: ``pt``, ``eta``, ``phi``, ``energy``, ``pz`` and ``w_mass``, and the
      residuals ``delta_pt`` to ``delta_pz`` and ``delta_p``, each with a ``method`` axis. For
      ttbar, ``m_tt``, ``m_tt_ratio`` and each vector's, such as ``hadronic_top_rapidity``;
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
        check_top_mass(self._read.top_mass, self.reco.signature)
        if self._read.layout is not None:  # workers may lack the file
            self._read = replace(self._read, layout=load_layout(self._read.layout))
        self._output = None if output is None else writable(output, folder=True).absolute()
        rows_follow = asdict(replace(self._read, truth=None, weight=()))
        self._settings = [__version__, self.reco.fingerprint, rows_follow, _code_of(select)]
        self._file_format, self._keep_rows = file_format, keep_rows

    def add_columns(self, events: ak.Array) -> Objects:
        """Set ``events["Neutrino"]`` and ``"NeutrinoW"``, or ``"TTbar"``; return the objects."""
        objects = self._own_objects(events)
        if objects is None:
            objects = (branches := Branches(events)).objects(self._plan(branches))
        for method in with_baseline(self.reco).values():
            arguments = spelt_out(objects.arguments())
            if method is not self.reco:
                names = ("lepton", "met", *("jets", "btag") * method.signature.jets)
                arguments = {name: arguments[name] for name in names}
            events[method.signature.collection] = call(method, arguments, "GeV")
        return objects

    def process(self, events: ak.Array) -> dict[str, dict[str, Any]]:
        """The result for one chunk."""
        flat, ids, evidence = self._selected(events)
        chunk, metadata = Chunk.of(events), getattr(events, "metadata", None) or {}
        file = InputFile(metadata.get("filename", ""), metadata.get("treename"))
        uuid, stale = _uuid(events, file)
        files = self._files(chunk, file, uuid, evidence)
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
        judge(evidence, counts)
        result: dict[str, Any] = {
            "histograms": _histograms(nominal, usable),
            "counts": +counts,
            "sum_of_weights": sum_of_weights,
            "fingerprints": {self.reco.fingerprint},
        }
        if files is not None or self._keep_rows:
            entries = range(chunk.start, chunk.stop)
            ids = event_ids(ids, entries, uuid) | {"entry": np.arange(chunk.start, chunk.stop)}
            columns = output_columns(ids, variations)
            if files is None:
                result["rows"] = Rows(((chunk, columns),))
            else:
                result["files"] = list(map(str, files.write(columns))) if entries else []
        result[SHARES] = {(uuid, file.tree or "", file.path): share_of(result, evidence, stale)}
        return {chunk.dataset: result}

    def postprocess(self, accumulator: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        """Count each input once, put them in order, and refuse checkpoints of another model."""
        order = fileset_order()
        for dataset, result in accumulator.items():
            if others := result["fingerprints"] - {self.reco.fingerprint}:
                raise InputError(
                    f"{dataset} has checkpoints of another model or estimator ({min(others)}): "
                    "put reco.fingerprint in the name of the checkpoint folder"
                )
            settle(result, order)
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

    def _selected(self, events: ak.Array) -> tuple[Events, Fields, Evidence]:
        if (objects := self._own_objects(events)) is None:
            plan = self._plan(branches := Branches(events))
            columns, name = branches.columns(plan.branches), Chunk.of(events).source
            judge(evidence := audit(plan, columns, Path(str(InputFile(name))).name))
            return select(plan, columns), read_ids(plan, columns), evidence
        flat = objects.flat(self.reco.signature)
        names = {"run": "run", "lumi": "luminosityBlock"}.items()
        ids = {k: column_of(x, events[x]).per_event() for k, x in names if x in events.fields}
        return flat, ids | ({} if flat.numbers is None else {"event": flat.numbers}), Evidence()

    def _files(
        self, chunk: Chunk, file: InputFile, uuid: str, evidence: Evidence
    ) -> ChunkFiles | None:
        if self._output is None:
            return None
        if not file.path:
            raise InputError(
                "output= names each file after its input: use a Runner, or open the events with "
                "metadata={'dataset': ..., 'filename': ..., 'entrystart': ...}"
            )
        about = {
            "version": __version__,
            "fingerprint": self.reco.fingerprint,
            "estimator": self.reco.estimator,
            "inputs": [Path(str(file)).name],
            "uuids": [uuid],
            "dataset": chunk.dataset,
            "settings": digest([self._settings, self._file_format, file.tree]),
            "agreed": sorted(choices_in(evidence)),
        }
        files = ChunkFiles(self._output, self._file_format, chunk, file, uuid, about)
        files.earlier()  # a folder of another set is refused before the work
        return files


def _uuid(events: ak.Array, file: InputFile) -> tuple[str, Counter[int]]:
    """The UUID of the file that was read, and the ``stale`` of ``share_of``."""
    handle: Any = getattr(events.attrs.get("@events_factory"), "file_handle", None)
    found = getattr(getattr(handle, "file", handle), "uuid", None)
    if not (found and found.int):
        is_file = file.is_remote or Path(file).is_file()
        return identify(file).uuid if is_file else file.path, Counter()
    is_stale = (events.metadata.get("fileuuid") or str(found)) != str(found)
    return str(found), Counter({handle[file.tree].num_entries: len(events)} if is_stale else {})


def _code_of(function: Any) -> Any:
    """What tells one selection from another, as far as the function itself shows."""
    if isinstance(function, partial):
        return [_code_of(function.func), _code_of(function.args), _code_of(function.keywords)]
    if isinstance(function, dict | tuple):
        return [_code_of(x) for x in (function.items() if isinstance(function, dict) else function)]
    if isinstance(function, FunctionType):
        cells = tuple(x.cell_contents for x in function.__closure__ or ())
        simple = tuple(x for x in cells if isinstance(x, int | float | str))
        return _code_of((function.__code__, function.__defaults__, simple))
    if isinstance(function, CodeType):
        return [function.co_code, function.co_names, _code_of(function.co_consts)]
    return function if isinstance(function, int | float | str) else type(function).__name__


@np.errstate(all="ignore")
def _histograms(nominal: Reconstruction, usable: Mask) -> dict[str, spectra.Histogram]:
    events, signature = nominal.events, nominal.results["network"].signature
    rows = slice(0, len(usable)) if usable.all() else np.flatnonzero(usable)
    lepton = Momentum.of(events.columns, "lepton_").take(rows).astype(np.float32)
    weight = None if events.weight is None else events.weight[rows]

    def quantities(columns: dict[str, Array]) -> spectra.Quantities:
        # Single precision is ample for binning, and halves the cost of the kinematics.
        used = {
            k: x[rows].astype(np.float32)
            for k, x in columns.items()
            if k.endswith((*VECTOR, "m_tt"))
        }
        return spectra.quantities(signature, used, lepton)

    histograms = spectra.book(signature, list(nominal.results), "truth", with_b=False)
    if events.truth:
        truth = quantities(events.true_rows(signature))
        known = events.has_truth(signature)[rows]
        spectra.fill_spectra(histograms, "truth", truth, weight)
    for method, result in nominal.results.items():
        found, solved = quantities(result.columns), result.valid[rows]
        own = slice(None) if solved.all() else np.flatnonzero(solved)
        spectra.fill_spectra(histograms, method, found, weight, own)
        if events.truth:
            misses = spectra.residuals(signature, found, truth)
            spectra.fill_spectra(histograms, method, misses, weight, np.flatnonzero(known & solved))
    return histograms
