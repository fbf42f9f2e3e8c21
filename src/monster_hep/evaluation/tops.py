"""The figures of the whole ttbar event: jets, resolutions, linearity and responses."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from monster_hep.analysis.spectra import Quantities
from monster_hep.arrays import Array, Mask
from monster_hep.evaluation.bootstrap import Bootstrap, Estimate, Figures, Series, bins_of
from monster_hep.evaluation.prediction import Prediction, Sample
from monster_hep.model.signature import JOINT
from monster_hep.physics.kinematics import delta_phi

_FEWEST = 20
"""With fewer events in a bin, a bootstrap gives its quantiles no true error."""
PROBABILITY_EDGES = (0, 0.2, 0.4, 0.6, 0.8, 1.0001)
LINEARITY_EDGES = {
    "m_tt": (0, 380, 430, 500, 600, 750, 1000, 2000, 4000, np.inf),
    "pt": (0, 50, 100, 150, 200, 300, 500, 1000, np.inf),
    "rapidity": (-np.inf, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, np.inf),
}
RESPONSE_EDGES = {
    "m_tt": (0, 400, 500, 800, np.inf),
    "pt": (0, 75, 125, 175, np.inf),
    "rapidity": (-np.inf, -0.8, 0, 0.8, np.inf),
    "dphi_ll": (0, 0.25, 0.5, 0.75, 1.0001),
}


class TopFigures:
    """Each method's figures, on the events that it solves.

    The top of the linearity and the responses is the hadronic one, or with two leptons the top.
    """

    def __init__(
        self,
        sample: Sample,
        predictions: Mapping[str, Prediction],
        values: Mapping[str, Quantities],
        truth: Quantities,
        bootstrap: Bootstrap,
    ) -> None:
        self._sample, self._predictions, self._bootstrap = sample, predictions, bootstrap
        signature = sample.signature
        self._tops = [signature.vectors[name] for name in signature.named("massive_vector")]
        self._values, self._truth = values, truth
        top = self._tops[-signature.leptons]
        self.names = {"m_tt": "m_tt", "pt": f"{top}pt", "rapidity": f"{top}rapidity"}
        self._complete = np.asarray((sample.label[: len(signature.roles)] >= 0).all(0))
        self.jet_edges = (*range(len(signature.roles), len(signature.roles) + 3), np.inf)

    def _solved(self, name: str) -> Mask:
        return np.asarray(np.isfinite(self._predictions[name]["m_tt"]))

    def _right(self, name: str) -> Array:
        """Whether every role is filled and right; NaN without a solution, or without labels."""
        each, sample = self._predictions[name], self._sample
        slots = [each.get(f"{role}_slot") for role in sample.signature.roles]
        if not self._complete.any() or not slots or any(slot is None for slot in slots):
            return np.full(len(self._complete), np.nan)
        right = (np.array(slots) == sample.label[: len(slots)]).all(0) & self._complete
        return np.where(self._solved(name), right, np.nan)

    @cached_property
    def summary(self) -> dict[str, Figures]:
        """By method: the share ``solved``, ``jets_right`` where all are there, and resolutions."""
        result: dict[str, Figures] = {}
        for name, each in self._predictions.items():
            statistics, values = self._bootstrap, self._values[name]
            result[name] = figures = {
                "solved": statistics.mean(self._solved(name)),
                "jets_right": statistics.mean(self._right(name), self._complete),
                "m_tt_median": statistics.quantile(values["m_tt_ratio"], 0.5),
                "m_tt_half_width": statistics.half_width(values["m_tt_ratio"]),
            }
            if "m_tt_error" in each:
                inside = abs(each["m_tt"] - self._truth["m_tt"]) <= each["m_tt_error"]
                figures["m_tt_covered"] = statistics.mean(inside, self._solved(name))
            for top in self._tops:
                for key in ("pt", "rapidity"):
                    width = statistics.half_width(values[f"{top}delta_{key}"])
                    figures[f"{top}{key}_half_width"] = width
        return result

    @cached_property
    def assignment(self) -> Series:
        """``jets_right`` in bins of the jet count."""
        bins = bins_of(np.count_nonzero(self._sample.named_slots()["pt"], axis=0), self.jet_edges)
        return {
            name: [self._bootstrap.mean(self._right(name), self._complete & x) for x in bins]
            for name in self._predictions
        }

    @cached_property
    def calibration(self) -> dict[str, Series]:
        """By method, in fifths of ``prob``: its mean, ``said``, and the share that is ``right``."""
        return {
            name: {
                key: [
                    self._bootstrap.mean(x, where)
                    for where in bins_of(each[JOINT], PROBABILITY_EDGES)
                ]
                for key, x in {"said": each[JOINT], "right": self._right(name)}.items()
            }
            for name, each in self._predictions.items()
            if JOINT in each and self._complete.any()
        }

    @cached_property
    def linearity(self) -> dict[str, dict[str, Series]]:
        """By method and quantity, in bins of the truth: the residual's median and half width.

        That of m_tt is its ratio to the truth.
        """

        def series(values: Quantities, key: str) -> Series:
            name = self.names[key]
            miss = values["m_tt_ratio"] if key == "m_tt" else values[name] - self._truth[name]
            bins = [
                x & (x.sum() >= _FEWEST) for x in bins_of(self._truth[name], LINEARITY_EDGES[key])
            ]
            return {
                "median": [self._bootstrap.quantile(miss, 0.5, where) for where in bins],
                "half_width": [self._bootstrap.half_width(miss, where) for where in bins],
            }

        return {
            name: {key: series(self._values[name], key) for key in LINEARITY_EDGES}
            for name in self._predictions
        }

    @cached_property
    def _cells(self) -> dict[str, dict[tuple[str, ...], tuple[Array, Array]]]:
        """By method and response, each event's true and reconstructed cell; -1 if it has none."""
        event, known = self._sample.named_event(), {}
        if self._sample.signature.leptons == 2:
            known["dphi_ll"] = abs(delta_phi(event["lepton_phi"], event["lepton2_phi"])) / np.pi
        responses = [*((key,) for key in self.names), *(("m_tt", key) for key in (*known, "pt"))]

        def cell(values: Quantities, keys: tuple[str, ...]) -> Array:
            found = known | {key: values[name] for key, name in self.names.items()}
            places = [np.digitize(found[key], RESPONSE_EDGES[key][1:-1]) for key in keys]
            flat = np.ravel_multi_index(places, [len(RESPONSE_EDGES[key]) - 1 for key in keys])
            return np.where(np.isfinite([found[key] for key in keys]).all(0), flat, -1)

        return {
            name: {
                keys: (cell(self._truth, keys), cell(self._values[name], keys))
                for keys in responses
            }
            for name in self._predictions
        }

    @cached_property
    def responses(self) -> dict[str, dict[str, Array]]:
        """By method and name, such as "m_tt x pt": a row for each true cell, scaled to one."""
        result: dict[str, dict[str, Array]] = {name: {} for name in self._cells}
        for name, cells in self._cells.items():
            for keys, (true, found) in cells.items():
                edges = np.arange(_size(keys) + 1)
                counts = np.histogram2d(true, found, edges, weights=self._sample.weight)[0]
                with np.errstate(all="ignore"):
                    result[name][" x ".join(keys)] = counts / counts.sum(1, keepdims=True)
        return result

    @cached_property
    def diagonals(self) -> dict[str, Figures]:
        """The plain mean of each response's diagonal, over the rows that have events."""

        def diagonal(true: Array, found: Array) -> Estimate:
            rows = [(true == cell) & (found >= 0) for cell in np.unique(true[found >= 0])]
            shares = [self._bootstrap.mean(true == found, row) for row in rows or [found >= 0]]
            return shares[0].apply(_mean_of_defined, *shares[1:])

        return {
            name: {" x ".join(keys): diagonal(*pair) for keys, pair in cells.items()}
            for name, cells in self._cells.items()
        }


def _size(keys: tuple[str, ...]) -> int:
    return int(np.prod([len(RESPONSE_EDGES[key]) - 1 for key in keys]))


def _mean_of_defined(*values: Array) -> Array:
    return np.asarray(np.nansum(values, axis=0) / np.isfinite(values).sum(0))
