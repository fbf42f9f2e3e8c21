"""The chunk routine: events in; for each method, answers and then columns out."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from monster_hep.analysis.reuse import counterparts, solve_varied
from monster_hep.arrays import Array, Mask
from monster_hep.events.flat import Events, FlatResult, Status
from monster_hep.inference.baselines import baselines_for
from monster_hep.inference.method import Method
from monster_hep.inference.posterior import Posterior
from monster_hep.inference.reconstructor import NeutrinoReconstructor
from monster_hep.io.identity import digest


@dataclass(frozen=True)
class Reconstruction:
    """One variation of some events, with the answers by each method's label."""

    events: Events
    results: dict[str, FlatResult]
    posteriors: dict[str, Posterior]

    @property
    def answered(self) -> Mask:
        """Which events every method answers, or searches in vain for a solution."""
        statuses = np.array([result.status for result in self.results.values()])
        return np.asarray(((statuses == 0) | (statuses == int(Status.NO_SOLUTION))).all(0))


def with_baseline(reco: NeutrinoReconstructor) -> dict[str, Method]:
    """The methods that ``apply`` and the processor run.

    With two leptons there is no baseline, since either would take far longer than the network.
    """
    baselines = baselines_for(reco.signature) if reco.signature.leptons == 1 else {}
    return {"network": reco, **dict(zip(["baseline"], baselines.values(), strict=False))}


def reconstruct(
    events: Events, methods: Mapping[str, Method], *, posteriors: bool = False
) -> Reconstruction:
    """Run every method. Estimators of one model share a pass of its network."""
    by_model: dict[object, dict[str, NeutrinoReconstructor]] = {}
    for label, method in methods.items():
        if isinstance(method, NeutrinoReconstructor):
            by_model.setdefault((method.model, method.device), {})[label] = method
    results: dict[str, FlatResult] = {}
    densities: dict[str, Posterior] = {}
    for group in by_model.values():
        recos = list(group.values())
        answers, found = recos[0].solve_together(recos, events, posterior=posteriors)
        results.update(zip(group, answers, strict=True))
        densities.update((label, posterior) for label in group for posterior in found)
    ordered = {k: results.get(k) or method.solve(events) for k, method in methods.items()}
    return Reconstruction(events, ordered, densities)


def reconstruct_varied(
    events: Events, methods: Mapping[str, Method], nominal: Reconstruction
) -> Reconstruction:
    """Run every method on those events of a variation that differ from the nominal ones."""
    if not len(nominal.events):
        return reconstruct(events, methods)
    before, known = nominal.events, nominal.results
    if (rows := counterparts(before, events)) is not None:
        before, known = before.read(rows), {k: result.take(rows) for k, result in known.items()}
    results = {k: solve_varied(method, before, known[k], events) for k, method in methods.items()}
    return Reconstruction(events, results, {})


def event_ids(found: Mapping[str, Array], entries: range, uuid: str) -> dict[str, Array]:
    """The ids of some entries of a file. Those that it lacks are made up so that files differ.

    Args:
        found: Those of ``run``, ``lumi`` and ``event`` that the file has.
        entries: Their numbers, which stand in for ``event``.
        uuid: The file's, a digest of which stands in for ``lumi``.
    """
    mark = int(digest(uuid)[:8], 16) >> 1
    entry = np.arange(entries.start, entries.stop) + (mark << 32) * ("lumi" in found)
    return {
        "run": found.get("run", np.zeros(len(entries))).astype(np.uint32),
        "luminosityBlock": found.get("lumi", np.full(len(entries), mark)).astype(np.uint32),
        "event": found.get("event", entry).astype(np.uint64),
    }


def output_columns(reconstruction: Reconstruction, suffix: str = "") -> dict[str, Array]:
    """The columns of an output file: ``COLLECTION_field`` of each method, with some suffix."""
    columns = {}
    for result in reconstruction.results.values():
        signature = result.signature
        fields = {**result.columns, "valid": result.valid}
        fields |= {f"{role}_valid": fields[f"{role}_index"] >= 0 for role in signature.roles}
        for name, values in fields.items():
            dtype = {"f": np.float32, "i": np.int32}.get(values.dtype.kind, values.dtype)
            columns[f"{signature.collection}_{name}{suffix}"] = values.astype(dtype, copy=False)
    return columns
