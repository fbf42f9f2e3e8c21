"""The chunk routine: events in; then for each variation and each method, columns out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from monster_hep.arrays import Array, Mask
from monster_hep.events.flat import Events, FlatResult, Status
from monster_hep.inference.baselines import baselines_for
from monster_hep.inference.method import Method
from monster_hep.inference.reconstructor import NeutrinoReconstructor
from monster_hep.io.identity import digest

if TYPE_CHECKING:
    from monster_hep.inference.posterior import Posterior

NOMINAL = "nominal"


@dataclass(frozen=True)
class Reconstruction:
    """One variation of some events, with the answers by each method's label."""

    events: Events
    results: dict[str, FlatResult]
    posteriors: dict[str, "Posterior"]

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
    variations: Mapping[str, Events], methods: Mapping[str, Method], *, posteriors: bool = False
) -> dict[str, Reconstruction]:
    """Run every method on every variation. Estimators of one model share a pass of its network."""
    by_model: dict[object, dict[str, NeutrinoReconstructor]] = {}
    for label, method in methods.items():
        if isinstance(method, NeutrinoReconstructor):
            by_model.setdefault((method.model, method.device), {})[label] = method

    def run(events: Events) -> Reconstruction:
        results: dict[str, FlatResult] = {}
        densities: dict[str, Posterior] = {}
        for group in by_model.values():
            recos = list(group.values())
            answers, found = recos[0].solve_together(recos, events, posterior=posteriors)
            results.update(zip(group, answers, strict=True))
            densities.update((label, posterior) for label in group for posterior in found)
        ordered = {k: results.get(k) or method.solve(events) for k, method in methods.items()}
        return Reconstruction(events, ordered, densities)

    return {name: run(events) for name, events in variations.items()}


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


def output_columns(
    ids: Mapping[str, Array], variations: Mapping[str, Reconstruction]
) -> dict[str, Array]:
    """The columns of an output file: ``ids``, then ``COLLECTION_field`` for each method.

    A variation's columns end in its name.
    """
    columns = dict(ids)
    for variation, reconstruction in variations.items():
        suffix = "" if variation == NOMINAL else f"_{variation}"
        for result in reconstruction.results.values():
            signature = result.signature
            fields = {**result.columns, "valid": result.valid}
            fields |= {f"{role}_valid": fields[f"{role}_index"] >= 0 for role in signature.roles}
            for name, values in fields.items():
                dtype = {"f": np.float32, "i": np.int32}.get(values.dtype.kind, values.dtype)
                columns[f"{signature.collection}_{name}{suffix}"] = values.astype(dtype, copy=False)
    return columns
