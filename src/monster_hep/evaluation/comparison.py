"""The figures and histograms of several methods on one sample."""

from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import hist
import numpy as np

from monster_hep.errors import InputError
from monster_hep.evaluation.bootstrap import Array, Bootstrap, Estimate
from monster_hep.evaluation.chi_square import choose_leptonic_b
from monster_hep.evaluation.sample import (
    INTERVAL_COMPONENTS,
    TRUTH,
    Prediction,
    Sample,
    components,
    mass_of,
    momentum_error,
)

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
AXES = {
    axis.name: axis
    for axis in (
        hist.axis.Regular(40, 0, 240, name="dp", label=r"$|\Delta\vec{p}|$ [GeV]"),
        hist.axis.Regular(30, 0, 300, name="pt", label=r"$p_\mathrm{T}(\nu)$ [GeV]"),
        hist.axis.Regular(32, -4, 4, name="eta", label=r"$\eta(\nu)$"),
        hist.axis.Regular(16, -np.pi, np.pi, name="phi", label=r"$\phi(\nu)$"),
        hist.axis.Regular(30, 0, 600, name="energy", label=r"$E(\nu)$ [GeV]"),
        hist.axis.Regular(30, 22.5, 142.5, name="w_mass", label=r"$m(\ell\nu)$ [GeV]"),
        hist.axis.Regular(40, 100, 300, name="top_mass", label=r"$m(\ell\nu b)$ [GeV]"),
    )
}

Histogram = Any  # a hist.Hist, whose own annotations cannot follow indexing
Figures = dict[str, Estimate]
Series = dict[str, list[Estimate]]


class Comparison:
    """Methods side by side. All errors come from the same resamplings, so differences are paired.

    Each figure is computed when it is first asked for.

    Args:
        sample: The events.
        predictions: Each method's answers, by name.
        replicas: The number of bootstrap resamplings.
    """

    def __init__(
        self, sample: Sample, predictions: Mapping[str, Prediction], *, replicas: int = 200
    ) -> None:
        if not sample.weight.sum() > 0:
            raise InputError(
                f"the weights of the {len(sample)} events sum to {sample.weight.sum():g}; "
                "use more events or another weight branch"
            )
        self.sample = sample
        self.predictions = dict(predictions)
        self.bootstrap = Bootstrap(sample.weight, replicas=replicas)
        self.dp = {
            name: momentum_error(sample, prediction.neutrino)
            for name, prediction in predictions.items()
        }

    @cached_property
    def accuracy(self) -> dict[str, Figures]:
        """By method: ``p68`` and ``p95`` of |dp|, each ``rmse_*``, and the mean ``log_density``."""
        result = {}
        for name, prediction in self.predictions.items():
            residuals = self._residuals(name)
            result[name] = {
                "p68": self.bootstrap.quantile(self.dp[name], 0.68),
                "p95": self.bootstrap.quantile(self.dp[name], 0.95),
                **{f"rmse_{key}": self.bootstrap.rms(residuals[key]) for key in residuals},
            }
            if prediction.log_density is not None:
                result[name]["log_density"] = self.bootstrap.mean(prediction.log_density)
        return result

    @cached_property
    def binned(self) -> dict[str, dict[str, Series]]:
        """By method and coordinate: ``bias``, ``resolution`` and ``rmse`` in bins of the truth."""
        truth = components(self.sample.truth)
        statistics: dict[str, Callable[[Array, Array], Estimate]] = {
            "bias": self.bootstrap.mean,
            "resolution": self.bootstrap.std,
            "rmse": self.bootstrap.rms,
        }
        result = {}
        for name in self.predictions:
            residuals = self._residuals(name)
            result[name] = {
                key: {
                    label: [statistic(residuals[key], where) for where in _bins(truth[key], edges)]
                    for label, statistic in statistics.items()
                }
                for key, edges in RESIDUAL_EDGES.items()
            }
        return result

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
        sample = self.sample
        values = {"jets": sample.jet_count, "lepton_pt": sample.lepton[:, 0], "met": sample.met}
        bins = {key: _bins(values[key], edges) for key, edges in CATEGORY_EDGES.items()}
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
        return {
            name: choose_leptonic_b(self.sample, prediction.neutrino)
            if prediction.leptonic_b is None
            else prediction.leptonic_b
            for name, prediction in self._with_truth.items()
        }

    @cached_property
    def b_accuracy(self) -> dict[str, Estimate]:
        """By method: how often the leptonic b is right, where it is one of two or more jets."""
        several = self.sample.jet_count >= B_JET_EDGES[0]
        return {name: self.bootstrap.mean(self._b_is_right(name), several) for name in self.dp}

    @cached_property
    def binned_b_accuracy(self) -> Series:
        """``b_accuracy`` in bins of the jet count."""
        bins = _bins(self.sample.jet_count, B_JET_EDGES)
        return {
            name: [self.bootstrap.mean(self._b_is_right(name), where) for where in bins]
            for name in self.predictions
        }

    @cached_property
    def masses(self) -> dict[str, Figures]:
        """By method, and for the true neutrino: median and half width of the W and top mass."""
        result: dict[str, Figures] = {}
        for name in self._with_truth:
            result[name] = {}
            for key, mass in self.mass_values(name).items():
                result[name][f"{key}_median"] = self.bootstrap.quantile(mass, 0.5)
                result[name][f"{key}_half_width"] = self.bootstrap.half_width(mass)
        return result

    @cached_property
    def histograms(self) -> dict[str, Histogram]:
        """Weighted spectra by quantity, each with a ``method`` axis that includes the truth."""
        methods = hist.axis.StrCategory(list(self._with_truth), name="method")
        result = {key: hist.Hist(methods, axis, storage="weight") for key, axis in AXES.items()}
        for name, prediction in self._with_truth.items():
            values = components(prediction.neutrino) | self.mass_values(name)
            values["dp"] = momentum_error(self.sample, prediction.neutrino)
            for key, histogram in result.items():
                defined = ~np.isnan(values[key])
                histogram.fill(name, values[key][defined], weight=self.sample.weight[defined])
        return result

    def mass_values(self, name: str) -> dict[str, Array]:
        """Each event's ``w_mass`` and ``top_mass`` by one method; NaN without a jet."""
        w = (self.sample.lepton, self._with_truth[name].neutrino)
        b = self.sample.jet(self.leptonic_b[name])
        return {"w_mass": mass_of(*w), "top_mass": mass_of(*w, b)}

    @property
    def _with_truth(self) -> dict[str, Prediction]:
        return {**self.predictions, TRUTH: Prediction(self.sample.truth)}

    def _residuals(self, name: str) -> dict[str, Array]:
        guess, truth = components(self.predictions[name].neutrino), components(self.sample.truth)
        return {key: guess[key] - truth[key] for key in truth if key != "phi"}

    def _inside(self, name: str) -> dict[str, Array]:
        prediction, inside = self.predictions[name], {}
        if prediction.dp68 is not None:
            inside["dp68"] = self.dp[name] <= prediction.dp68
        if prediction.in_interval is not None:
            inside.update(zip(INTERVAL_COMPONENTS, prediction.in_interval.T, strict=True))
        return inside

    def _b_is_right(self, name: str) -> Array:
        true = self.sample.leptonic_b
        return np.where(true < 0, np.nan, self.leptonic_b[name] == true)


def _bins(values: Array, edges: tuple[float, ...]) -> list[Array]:
    return [(values >= low) & (values < high) for low, high in pairwise(edges)]
