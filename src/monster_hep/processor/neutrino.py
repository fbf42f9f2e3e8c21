"""Selection, both neutrinos, rows and histograms for each chunk of a coffea job."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
from coffea.processor import ProcessorABC
from pydantic import SkipValidation

from monster_hep import __version__
from monster_hep.analysis.audit import choices_in, judge
from monster_hep.analysis.chunks import (
    Reconstruction,
    event_ids,
    output_columns,
    reconstruct,
    reconstruct_varied,
    with_baseline,
)
from monster_hep.analysis.tables import Fields
from monster_hep.atomic import writable
from monster_hep.errors import InputError
from monster_hep.events.arguments import spelt_out
from monster_hep.events.conditions import check_top_mass
from monster_hep.events.objects import Objects
from monster_hep.events.plausibility import Evidence
from monster_hep.inference.method import call
from monster_hep.inference.reconstructor import NeutrinoReconstructor
from monster_hep.io.identity import digest
from monster_hep.io.inputs import InputFile
from monster_hep.io.options import ReadOptions
from monster_hep.io.reader import portable
from monster_hep.io.variations import NOMINAL, NOSYS
from monster_hep.io.writer import FileFormat
from monster_hep.options import accepts, checked_call
from monster_hep.processor.folder import ChunkFiles
from monster_hep.processor.histograms import histograms_of, stacked
from monster_hep.processor.identity import code_of, uuid_of
from monster_hep.processor.merging import SHARES, fileset_order, settle, share_of
from monster_hep.processor.rows import Chunk, Rows
from monster_hep.processor.selecting import Selecting
from monster_hep.processor.variations import Change, Request

Variations = str | Mapping[str, Change] | Sequence[str | Mapping[str, Change]]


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

    With ``variations``, histograms start with a ``variation`` axis, and rows have columns for
    each. One that has a tree of its own has its rows and counts under ``trees``.

    Without ``select``, it takes the fields of ``ReadOptions`` as keywords. Unless told otherwise,
    it uses truth, and ``genWeight`` or the layout's weights, where a file has them.

    Args:
        reco: The reconstructor; by default, that of the default model.
        select: Your own selection: a function from events to ``Objects`` with a row per event.
        prepare: A function from events to events that runs first, as to correct the jets.
        variations: To reconstruct in the same pass, each selected afresh: ``"all"``, names or
            patterns of stored ones and of coffea's systematics; ``{name: function}``, where each
            turns events into varied events; or a list of both.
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
        prepare: Change | None = None,
        variations: SkipValidation[Variations] = (),
        output: str | os.PathLike[str] | None = None,
        file_format: FileFormat = "root",
        keep_rows: bool = True,
        options: dict[str, Any],
    ) -> None:
        if select is not None and options:
            raise InputError(f"select replaces the built-in selection: drop {', '.join(options)}")
        self.reco = reco or NeutrinoReconstructor()
        read = portable(ReadOptions(**{"extras": self.reco.signature.extras, **options}))
        check_top_mass(read.top_mass, self.reco.signature)
        request = Request.of(variations)
        self._select = Selecting(
            self.reco.signature, select, read, frozenset(options), prepare, request
        )
        self._output = None if output is None else writable(output, folder=True).absolute()
        rows_follow = asdict(replace(read, truth=None, weight=()))
        functions = code_of((select, prepare, dict(request.functions)))
        self._settings = [__version__, self.reco.fingerprint, rows_follow, functions]
        self._settings.append(sorted(request.patterns))
        self._file_format, self._keep_rows = file_format, keep_rows

    def add_columns(self, events: ak.Array) -> Objects:
        """Set ``events["Neutrino"]`` and ``"NeutrinoW"``, or ``"TTbar"``; return the objects."""
        objects = self._select.objects(events)
        for method in with_baseline(self.reco).values():
            arguments = spelt_out(objects.arguments())
            if method is not self.reco:
                names = ("lepton", "met", *("jets", "btag") * method.signature.jets)
                arguments = {name: arguments[name] for name in names}
            events[method.signature.collection] = call(method, arguments, "GeV")
        return objects

    def process(self, events: ak.Array) -> dict[str, dict[str, Any]]:
        """The result for one chunk."""
        selection, methods = self._select(events), with_baseline(self.reco)
        chunk, evidence = Chunk.of(events), selection.evidence
        finish = self._finisher(events, chunk, evidence)
        nominal = reconstruct(selection.nominal.events, methods)
        result = _sums(nominal)
        result["fingerprints"] = {self.reco.fingerprint}
        judge(evidence, result["counts"])
        has_rows = self._keep_rows or self._output is not None
        columns = output_columns(nominal, NOSYS * selection.has_nosys)
        spectra = {NOMINAL: histograms_of(nominal)}
        for each in selection.varied:
            done = reconstruct_varied(each.events, methods, nominal)
            spectra[each.name] = histograms_of(done)
            if each.source is not None:
                own = replace(Chunk.of(each.source), dataset=f"{chunk.dataset}__{each.name}")
                side: dict[str, Any] = {**_sums(done), "histograms": {}}
                self._finisher(each.source, own, Evidence())(side, each.ids, output_columns(done))
                result.setdefault("trees", {})[each.name] = side
            elif has_rows:
                columns |= output_columns(done, f"_{each.name}")
        names = [NOMINAL, *selection.names]
        result["histograms"] = stacked(spectra, names) if self._select.request else spectra[NOMINAL]
        finish(result, selection.nominal.ids, columns)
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
            for each in (result, *result.get("trees", {}).values()):
                settle(each, order)
        return accumulator

    def _finisher(
        self, events: ak.Array, chunk: Chunk, evidence: Evidence
    ) -> Callable[[dict[str, Any], Fields, Fields], None]:
        """Check a chunk's destination, and return what adds its rows or files to its result."""
        metadata = getattr(events, "metadata", None) or {}
        file = InputFile(metadata.get("filename", ""), metadata.get("treename"))
        uuid, stale = uuid_of(events, file)
        files, entries = self._files(chunk, file, uuid, evidence), range(chunk.start, chunk.stop)

        def finish(result: dict[str, Any], ids: Fields, columns: Fields) -> None:
            if files is not None or self._keep_rows:
                entry = {"entry": np.arange(chunk.start, chunk.stop)}
                columns = event_ids(ids, entries, uuid) | entry | columns
                if files is None:
                    result["rows"] = Rows(((chunk, columns),))
                else:
                    result["files"] = list(map(str, files.write(columns))) if entries else []
            result[SHARES] = {(uuid, file.tree or "", file.path): share_of(result, evidence, stale)}

        return finish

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


def _sums(done: Reconstruction) -> dict[str, Any]:
    result, weight = done.results["network"], done.events.weight
    counts = Counter(result.counts())
    if weight is None:
        return {"counts": +counts, "sum_of_weights": float(len(done.events))}
    finite = np.isfinite(weight)
    damaged = int(np.count_nonzero(result.valid & ~finite))
    counts.update(ok=-damaged, bad_weight=damaged)
    return {"counts": +counts, "sum_of_weights": float(weight.sum(where=finite, dtype=np.float64))}
