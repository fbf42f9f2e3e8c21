"""The main entry point: leptons, jets and MET in, the neutrino out."""

import hashlib
import os
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import awkward as ak
import numpy as np

from monster_hep import engine, modelfile
from monster_hep.batch import FlatResult, namespace
from monster_hep.cleaning import Cleaned
from monster_hep.columnar import lazy
from monster_hep.columnar.results import to_awkward
from monster_hep.errors import InputError
from monster_hep.kinematics import Array
from monster_hep.modelfile import Model, ModelInfo
from monster_hep.runtimes import Runtime, runtime_for

if TYPE_CHECKING:
    from monster_hep.nn.base import Network
    from monster_hep.posterior import Posterior

POSTERIOR_ESTIMATORS = ("lbfgs", "empirical", "sample")
"""Estimators that work on the mixture, in torch, and not inside the model's graph."""


def _whole_number(name: str, value: int, least: int) -> int:
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


class NeutrinoReconstructor:
    """Reconstructs the neutrino in events with one lepton.

    It holds its model in memory, so it can be pickled and sent to workers that lack the file.

    Args:
        model: "default", "paper" or the path of a model file.
        estimator: How one point is chosen. "component", "lbfgs", "empirical" or "sample", and for
            the default architecture also "on_shell" or "unconstrained". Left out, it is
            "on_shell" where the model has it and otherwise "component".
        device: "cpu", "cuda" or "cuda:N".
        threads: CPU threads for one call.
        seed: Keys the draws of "empirical" and "sample".
        draws: How many draws "empirical" chooses among.
        max_iterations: The limit of "lbfgs", for each start.

    Attributes:
        info: The model's settings and provenance.
        fields: The names of the outputs.
        fingerprint: Changes with the model and with any setting that changes the answer.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Model = "default",
        *,
        estimator: str | None = None,
        device: str = "cpu",
        threads: int = 1,
        seed: int = 0,
        draws: int = 256,
        max_iterations: int = 100,
    ) -> None:
        self.model = modelfile.load(model)
        self.info: ModelInfo = self.model.info
        self.fields = self.info.fields
        estimators = (*self.info.shape.ESTIMATORS, *POSTERIOR_ESTIMATORS)
        self.estimator = estimators[0] if estimator is None else estimator
        if self.estimator not in estimators:
            raise InputError(
                f"estimator must be one of {', '.join(estimators)} for this model, "
                f"not {estimator!r}"
            )
        self.device = str(device)
        self.threads = _whole_number("threads", threads, 1)
        self.seed = _whole_number("seed", seed, 0)
        self.draws = _whole_number("draws", draws, 1)
        self.max_iterations = _whole_number("max_iterations", max_iterations, 1)
        settings = {"lbfgs": [max_iterations], "empirical": [draws]}.get(self.estimator, [])
        if self.estimator in POSTERIOR_ESTIMATORS:
            settings.append(seed)
        identity = " ".join(map(str, (self.model.fingerprint, self.estimator, *settings)))
        self.fingerprint = hashlib.sha256(identity.encode()).hexdigest()[:16]
        self._runtime()  # a missing device or a bad graph fails here, not in a worker

    def __repr__(self) -> str:
        return (
            f"<NeutrinoReconstructor {self.info.architecture} {self.estimator} "
            f"on {self.device}, fingerprint {self.fingerprint}>"
        )

    def __call__(
        self,
        lepton: Any,
        jets: Any,
        met: Any,
        *,
        btag: Any,
        met_resolution: Any = None,
        event: Any = None,
        units: str = "GeV",
        **extras: Any,
    ) -> ak.Array:
        """Return one neutrino, or None, per event.

        Args:
            lepton: One lepton per event, or None, or a list of at most one.
            jets: All the jets. Those near the lepton or outside the model's cuts are dropped.
            met: The missing transverse momentum.
            btag: True or false for each jet.
            met_resolution: Per component, from 12 to 50 GeV: a number, or one per event.
            event: Event numbers. They key random draws and choose a model's fold.
            units: "GeV" or "MeV", of every momentum in and out.
            **extras: The further inputs that a model was trained with.

        Returns:
            Four-vectors (pt, eta, phi, mass) that add to ``lepton``. The default model adds
            ``dp68``, the radius that holds the true momentum with 68% probability; ``b_index``,
            the likeliest leptonic b among ``jets``; and its probability ``b_prob``.
        """
        arguments = {"lepton": lepton, "jets": jets, "met": met, "btag": btag, "event": event}
        arguments |= {"met_resolution": met_resolution, **extras}
        kinds = engine.needs_of(self.info).kinds
        return lazy.call(partial(self._awkward, units=units), arguments, kinds)

    def _awkward(self, lepton: Any, **arguments: Any) -> ak.Array:
        return to_awkward(self.flat(lepton, **arguments), lepton)

    def flat(
        self, lepton: Any, jets: Any, met: Any, *, btag: Any, units: str = "GeV", **optional: Any
    ) -> FlatResult:
        """As a call, but return NumPy columns, and for each event without an answer the cause."""
        arguments = {"lepton": lepton, "jets": jets, "met": met, "btag": btag, **optional}
        adapter = engine.adapter_for(self.info, arguments, units)
        names = [name for name in self.fields if name != "mass"]
        values, status = engine.infer(
            self._runtime(),
            self.info,
            adapter,
            rows=len(names),
            finish=self._finish,
            threads=self.threads,
        )
        columns = dict(zip(names, values, strict=True), mass=np.zeros_like(values[0]))
        if "b_index" in columns:
            columns["b_index"] = np.where(status == 0, columns["b_index"], -1).astype(np.int32)
        for name in {"pt", "dp68"} & columns.keys() if adapter.scale != 1 else ():
            columns[name] *= 1 / adapter.scale
        return FlatResult({name: columns[name] for name in self.fields}, status)

    def posterior(
        self, lepton: Any, jets: Any, met: Any, *, btag: Any, units: str = "GeV", **optional: Any
    ) -> "Posterior":
        """Return each event's full distribution. It takes the same arguments as a call."""
        from monster_hep.posterior import Posterior

        arguments = {"lepton": lepton, "jets": jets, "met": met, "btag": btag, **optional}
        runtime = runtime_for(self.model, "posterior", self.device)
        return Posterior(runtime, self.info, arguments, units, self.threads)

    def module(self, fold: int = 0) -> "Network":
        """Return a copy of the torch module, which takes the tensors of ``pad_events``."""
        from monster_hep.nn.build import load_network

        return load_network(self.model, fold).to(self.device)

    def _runtime(self) -> Runtime:
        output = "posterior" if self.estimator in POSTERIOR_ESTIMATORS else self.estimator
        return runtime_for(self.model, output, self.device)

    def _finish(self, values: Array, cleaned: Cleaned) -> Array:
        xp = namespace(values)
        if self.estimator in POSTERIOR_ESTIMATORS:
            from monster_hep.nn.density import Densities

            densities = Densities(
                self.info, values, cleaned.batch.event[1:3], cleaned.batch.numbers
            )
            values = xp.asarray(
                densities.estimate(self.estimator, self.seed, self.draws, self.max_iterations)
            )
        if self.info.finds_b_jet:
            values[4] = cleaned.index_as_passed(xp.astype(values[4], xp.int64))
        return values[: len(self.fields) - 1]
