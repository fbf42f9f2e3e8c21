"""The main entry point: leptons, jets and MET in, the neutrino out."""

import hashlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import awkward as ak
from pydantic import Field, InstanceOf, NonNegativeInt, PositiveInt

from monster_hep.arrays import Array
from monster_hep.density.densities import Densities
from monster_hep.errors import InputError
from monster_hep.events.arguments import Arguments, gathered
from monster_hep.events.cleaning import Cleaned, widened
from monster_hep.events.flat import EventSource, FlatResult
from monster_hep.extras import require
from monster_hep.inference import engine, method
from monster_hep.inference.posterior import Posterior, posterior_request
from monster_hep.inference.runtimes import runtime_for
from monster_hep.model.file import Model, load
from monster_hep.options import checked_call

if TYPE_CHECKING:
    from monster_hep.nn.base import Network

POSTERIOR_ESTIMATORS = ("lbfgs", "empirical", "sample")
"""Estimators that work on the mixture, and not inside the model's graph."""
MAX_DRAWS = 100_000


class NeutrinoReconstructor:
    """Reconstructs the neutrino in events with one lepton.

    It holds its model in memory, so it can be pickled and sent to workers that lack the file.

    Args:
        model: "default" (if left out), "paper", "lepton_jets", "dilepton" or a model file's path.
        estimator: How one point is chosen: "component", "lbfgs", "empirical", "sample", or one of
            the model's own, such as "on_shell". Left out, the model's first.
        device: "cpu", "cuda" or "cuda:N"; "torch" runs the GPU's code on the CPU.
        threads: CPU threads for one call.
        seed: Keys the draws of "empirical" and "sample".
        draws: How many draws "empirical" chooses among.
        max_iterations: The limit of "lbfgs", for each start.

    Attributes:
        info: The model's settings and provenance.
        fields: The names of the outputs.
        fingerprint: Changes with the model and with any setting that changes the answer.

    Examples:
        >>> import monster_hep as mh
        >>> events = mh.sample_events()
        >>> lepton, jets = ak.firsts(events.Muon), events.Jet
        >>> neutrino = NeutrinoReconstructor()(lepton, jets, events.MET, btag=jets.btag)
        >>> print(f"{ak.mean(neutrino.on_shell_prob):.1f}", ak.all((lepton + neutrino).mass > 0))
        0.9 True
    """

    _SHIPPED: ClassVar[str] = "default"
    _FINAL_STATE: ClassVar[object] = None

    @checked_call
    def __init__(
        self,
        model: str | os.PathLike[str] | InstanceOf[Model] | None = None,
        *,
        estimator: str | None = None,
        device: Any = "cpu",
        threads: PositiveInt = 1,
        seed: NonNegativeInt = 0,
        draws: Annotated[int, Field(ge=1, le=MAX_DRAWS)] = 256,
        max_iterations: PositiveInt = 100,
    ) -> None:
        self.model = load(self._SHIPPED if model is None else model)
        self.info = self.model.info
        self.signature, self.fields = self.info.signature, self.info.signature.fields
        if self._FINAL_STATE not in (None, self.signature.final_state):
            raise InputError(
                f"{type(self).__name__} takes the model {self._SHIPPED!r} or one trained like it, "
                f"and this one is of the architecture {self.info.architecture!r}"
            )
        estimators = (*self.info.estimators, *POSTERIOR_ESTIMATORS)
        self.estimator = estimators[0] if estimator is None else estimator
        if self.estimator not in estimators:
            raise InputError(
                f"estimator must be one of {', '.join(estimators)} for this model, "
                f"not {estimator!r}"
            )
        self.device, self.threads = str(device), threads
        self.seed, self.draws, self.max_iterations = seed, draws, max_iterations
        settings = {"lbfgs": [max_iterations], "empirical": [draws]}.get(self.estimator, [])
        self._output = self.estimator
        if self.estimator in POSTERIOR_ESTIMATORS:
            self._output, settings = "posterior", [*settings, seed]
        identity = " ".join(map(str, (self.model.fingerprint, self.estimator, *settings)))
        self.fingerprint = hashlib.sha256(identity.encode()).hexdigest()[:16]
        # A missing device or a bad graph fails here, not in a worker.
        runtime_for(self.model, (self._output,), self.device)

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} {self.info.architecture} {self.estimator} "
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
        met_covariance: Any = None,
        top_mass: float | None = None,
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
            met_resolution: Per component, in the range that the model was trained for: a number,
                or one per event.
            met_covariance: In its place: (xx, xy, yy), as numbers or arrays, or a record with
                ``covXX``, ``covXY`` and ``covYY``, such as NanoAOD's ``events.MET``.
            top_mass: The top mass to assume. Left out, the default model assumes none.
            event: Event numbers. They key random draws and choose a model's fold.
            units: "GeV" or "MeV", of every momentum in and out.
            **extras: The further inputs that a model was trained with.

        Returns:
            Four-vectors (pt, eta, phi, mass) that add to ``lepton``. The default model adds
            ``dp68``, the radius that holds the true momentum with 68% probability; ``b_index``,
            the likeliest leptonic b among ``jets``, with its probability ``b_prob``; and
            ``on_shell_prob``, the probability of one neutrino from an on-shell W.
        """
        return method.call(self, gathered(locals()), units)

    def flat(
        self,
        lepton: Any,
        jets: Any,
        met: Any,
        *,
        btag: Any,
        met_resolution: Any = None,
        met_covariance: Any = None,
        top_mass: float | None = None,
        event: Any = None,
        units: str = "GeV",
        **extras: Any,
    ) -> FlatResult:
        """As a call, but return NumPy columns, and for each event without an answer the cause."""
        return method.call_flat(self, gathered(locals()), units)

    def posterior(
        self,
        lepton: Any,
        jets: Any,
        met: Any,
        *,
        btag: Any,
        met_resolution: Any = None,
        met_covariance: Any = None,
        top_mass: float | None = None,
        event: Any = None,
        units: str = "GeV",
        **extras: Any,
    ) -> Posterior:
        """Return each event's full distribution. It takes the same arguments as a call."""
        source = Arguments(gathered(locals()), self.signature, units)
        return self.solve_together([], source, posterior=True, like=lepton)[1][0]

    def module(self, fold: int = 0) -> "Network":
        """Return a copy of the torch module, which takes the tensors of ``pad_events``."""
        require("torch", "the torch module")
        from monster_hep.nn.build import load_network

        return load_network(self.model, fold).to("cpu" if self.device == "torch" else self.device)

    def solve(self, source: EventSource) -> FlatResult:
        """Answer flat events."""
        return self.solve_together([self], source)[0][0]

    def solve_together(
        self,
        recos: Sequence["NeutrinoReconstructor"],
        source: EventSource,
        *,
        posterior: bool = False,
        like: Any = None,
    ) -> tuple[list[FlatResult], list[Posterior]]:
        """Answer by several estimators of this model, and its posterior, from one pass of it."""
        names = self.signature.answer_rows
        requests = [engine.Request(reco._output, len(names), reco._finish) for reco in recos]
        outputs = dict.fromkeys([*(each.output for each in requests), *["posterior"] * posterior])
        runtime = runtime_for(self.model, tuple(outputs), self.device)
        if posterior:
            requests.append(posterior_request(runtime, self.signature))
        values, status = engine.infer(runtime, self.info, source, requests, self.threads)
        results = []
        for _ in recos:
            rows = dict(zip(names, values, strict=False))
            results.append(FlatResult.of(rows, status, self.signature))
            values = values[len(names) :]
        if not posterior:
            return results, []
        return results, [Posterior(self.info, values, status, source, runtime.device, like)]

    def _finish(self, values: Array, cleaned: Cleaned) -> Array:
        batch, names = cleaned.batch, self.signature.answer_rows
        if self.estimator in POSTERIOR_ESTIMATORS:
            densities = Densities(self.info, values, batch.direction(), batch.numbers)
            values = densities.estimate(self.estimator, self.seed, self.draws, self.max_iterations)
        values = values[: len(names)] + 0  # a copy, since estimators may share an output
        cleaned.restore_indices(values, names)
        if cleaned.unseen_variance is not None:
            for row in map(names.index, self.signature.named("radius")):
                values[row] = widened(values[row], cleaned.unseen_variance)
        return values
