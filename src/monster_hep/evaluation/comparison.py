"""The figures and histograms of several methods on one sample."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from monster_hep.analysis import spectra
from monster_hep.arrays import Array
from monster_hep.errors import InputError
from monster_hep.evaluation.bootstrap import Bootstrap, Estimate, Figures, Series, bins_of
from monster_hep.evaluation.prediction import (
    INTERVAL_COMPONENTS,
    TRUE_EVENT,
    TRUTH,
    Prediction,
    Sample,
    leading,
)
from monster_hep.evaluation.tops import TopFigures
from monster_hep.physics.chi_square import choose_leptonic_b
from monster_hep.physics.kinematics import Momentum

RESIDUAL_EDGES = {
    "eta": (-3.5, -2.5, -1.75, -1.0, -0.35, 0.35, 1.0, 1.75, 2.5, 3.5),
    "pt": (0, 20, 40, 60, 80, 110, 150, 200, 300),
    "energy": (0, 30, 60, 90, 130, 180, 250, 350, 500),
}
CATEGORY_EDGES = {
    "jets": (0, 2, 3, 4, 5, 6, 7, np.inf),
    "lepton_pt": (0, 30, 45, 65, 100, np.inf),
    "met": (0, 30, 50, 80, 130, np.inf),
}
B_JET_EDGES = (2, 3, 4, 5, 6, 7, np.inf)  # a single jet leaves nothing to choose
_RMSE = ("px", "py", "pz", "pt", "eta", "energy")


class Comparison:
    """Methods side by side. All errors come from the same resamplings, so differences are paired.

    Each figure is computed when it is first asked for.

    Args:
        sample: The events.
        predictions: Each method's answers, by name.
        replicas: The number of bootstrap resamplings.

    Attributes:
        tops: The figures of the whole ttbar event, for such models.
    """

    def __init__(
        self, sample: Sample, predictions: Mapping[str, Prediction], *, replicas: int = 200
    ) -> None:
        if not sample.weight.sum() > 0:
            raise InputError(
                f"the weights of the {len(sample.weight)} events sum to {sample.weight.sum():g}; "
                "use more events or another weight branch"
            )
        self.sample, self.predictions = sample, dict(predictions)
        self.bootstrap = Bootstrap(sample.weight, replicas=replicas)
        self.prefix = leading(sample.signature)
        has_tops = bool(sample.signature.named("mass"))
        self.truth_label = TRUE_EVENT if has_tops else TRUTH
        self.lepton = Momentum.of(sample.named_event(), "lepton_").astype(float)
        self.jets = Momentum.of(sample.named_slots())
        self.jet_count = np.count_nonzero(self.jets.pt, axis=0)
        self.truth = {name: x.astype(float) for name, x in sample.named_truth().items()}
        self.values = {
            name: spectra.quantities(sample.signature, prediction, self.lepton)
            for name, prediction in self._with_truth.items()
        }
        true = self.values[self.truth_label]
        for name in predictions:
            self.values[name] |= spectra.residuals(sample.signature, self.values[name], true)
        parts = (sample, self.predictions, self.values, true, self.bootstrap)
        self.tops = TopFigures(*parts) if has_tops and np.isfinite(true["m_tt"]).any() else None
        self.dp = {name: self.values[name][f"{self.prefix}delta_p"] for name in predictions}

    def __len__(self) -> int:
        return len(self.sample.weight)

    @cached_property
    def accuracy(self) -> dict[str, Figures]:
        """By method: ``p68`` and ``p95`` of |dp|, each ``rmse_*``, and the mean ``log_density``."""
        result: dict[str, Figures] = {name: {} for name in self.predictions}
        for name, figures in result.items():
            for prefix in self.sample.signature.vectors.values():
                delta = {key: self.values[name][f"{prefix}delta_{key}"] for key in ("p", *_RMSE)}
                shown = (
                    _RMSE
                    if prefix == self.prefix or not self.sample.signature.named("mass")
                    else ()
                )
                figures[f"{prefix}p68"] = self.bootstrap.quantile(delta["p"], 0.68)
                figures[f"{prefix}p95"] = self.bootstrap.quantile(delta["p"], 0.95)
                figures |= {f"{prefix}rmse_{k}": self.bootstrap.rms(delta[k]) for k in shown}
            if "log_density" in self.predictions[name]:
                figures["log_density"] = self.bootstrap.mean(self.predictions[name]["log_density"])
        return result

    @cached_property
    def binned(self) -> dict[str, dict[str, dict[str, list[Estimate]]]]:
        """By method and coordinate: ``bias``, ``resolution`` and ``rmse`` in bins of the truth."""
        statistics: dict[str, Callable[[Array, Array], Estimate]] = {
            "bias": self.bootstrap.mean,
            "resolution": self.bootstrap.std,
            "rmse": self.bootstrap.rms,
        }

        def series(name: str, key: str) -> Series:
            delta = self.values[name][f"{self.prefix}delta_{key}"]
            bins = bins_of(self.values[self.truth_label][self.prefix + key], RESIDUAL_EDGES[key])
            return {label: [each(delta, w) for w in bins] for label, each in statistics.items()}

        return {name: {key: series(name, key) for key in RESIDUAL_EDGES} for name in self.dp}

    @cached_property
    def coverage(self) -> dict[str, Figures]:
        """By method: how often ``dp68`` and the 68% intervals of px, py and pz hold the truth."""
        return {
            name: {key: self.bootstrap.mean(inside) for key, inside in self._inside(name).items()}
            for name in self.predictions
        }

    @cached_property
    def binned_coverage(self) -> dict[str, dict[str, Series]]:
        """By method and region: the coverage in bins of ``jets``, ``lepton_pt`` and ``met``."""
        met = self.sample.named_event()["met_pt"]
        values = {"jets": self.jet_count, "lepton_pt": self.lepton.pt, "met": met}
        bins = {key: bins_of(values[key], edges) for key, edges in CATEGORY_EDGES.items()}
        return {
            name: {
                region: {key: [self.bootstrap.mean(inside, w) for w in bins[key]] for key in bins}
                for region, inside in self._inside(name).items()
            }
            for name in self.predictions
        }

    @cached_property
    def leptonic_b(self) -> dict[str, Array]:
        """By method, and for the true neutrino: its own choice of jet, or else the chi-square's."""
        if self.sample.signature.named("mass"):
            return dict.fromkeys(self._with_truth, self.true_b)
        btag = self.sample.named_slots()["btag"] > 0
        return {
            name: each["b_slot"]
            if "b_slot" in each
            else choose_leptonic_b(self.lepton, Momentum.of(each, self.prefix), self.jets, btag)
            for name, each in self._with_truth.items()
        }

    @cached_property
    def b_accuracy(self) -> dict[str, Estimate]:
        """By method: how often the leptonic b is right, where it is one of two or more jets."""
        several = self.jet_count >= B_JET_EDGES[0]
        return {name: self.bootstrap.mean(self._b_is_right(name), several) for name in self.dp}

    @cached_property
    def binned_b_accuracy(self) -> Series:
        """``b_accuracy`` in bins of the jet count."""
        bins = bins_of(self.jet_count, B_JET_EDGES)
        return {
            name: [self.bootstrap.mean(self._b_is_right(name), where) for where in bins]
            for name in self.predictions
        }

    @cached_property
    def masses(self) -> dict[str, Figures]:
        """By method, and for the true neutrino: median and half width of the W and top mass."""
        result: dict[str, Figures] = {name: {} for name in self._with_truth}
        for name, figures in result.items():
            values = self.with_jet(name, self.leptonic_b[name])
            for key in ("w_mass", "top_mass") if "w_mass" in values else ():
                figures[f"{key}_median"] = self.bootstrap.quantile(values[key], 0.5)
                figures[f"{key}_half_width"] = self.bootstrap.half_width(values[key])
        return result

    @cached_property
    def histograms(self) -> dict[str, spectra.Histogram]:
        """Weighted spectra by quantity, each with a ``method`` axis. ``dp`` is ``delta_p``."""
        result = spectra.book(self.sample.signature, list(self.predictions), self.truth_label)
        for name, values in self.values.items():
            values = values | self.with_jet(name, self.leptonic_b[name])
            spectra.fill_spectra(result, name, values, self.sample.weight)
        return result | {"dp": result[f"{self.prefix}delta_p"]}

    def with_jet(self, name: str, slot: Array) -> spectra.Quantities:
        """A method's quantities with one jet of each event as the b; NaN where ``slot`` is -1."""
        chosen = self.jets.take((slot, np.arange(len(self))))
        b = Momentum(*(np.where(slot < 0, np.nan, part).astype(float) for part in chosen))
        return spectra.quantities(self.sample.signature, self._with_truth[name], self.lepton, b)

    @property
    def true_b(self) -> Array:
        """The slot of the true leptonic b; negative where it is absent or unknown."""
        roles = self.sample.signature.roles or ("b",)
        is_named = "b" in roles and len(roles) == 1  # several are judged together
        return self.sample.label[roles.index("b")] if is_named else np.full(len(self), -1)

    @property
    def _with_truth(self) -> dict[str, Prediction]:
        return {**self.predictions, self.truth_label: self.truth}

    def _inside(self, name: str) -> dict[str, Array]:
        each = self.predictions[name]
        inside = {"dp68": self.dp[name] <= each["dp68"]} if "dp68" in each else {}
        return inside | {k: each[f"in_{k}"] for k in INTERVAL_COMPONENTS if f"in_{k}" in each}

    def _b_is_right(self, name: str) -> Array:
        return np.where(self.true_b < 0, np.nan, self.leptonic_b[name] == self.true_b)
