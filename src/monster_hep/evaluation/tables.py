"""A comparison's figures as tables, for the terminal, Markdown and the report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from monster_hep.evaluation.bootstrap import Estimate, Figures, Series
from monster_hep.evaluation.comparison import B_JET_EDGES, Comparison
from monster_hep.evaluation.tops import PROBABILITY_EDGES, TopFigures

# Label and number format of each figure.
LABELS = {
    "p68": ("P68 [GeV]", ".1f"),
    "p95": ("P95 [GeV]", ".0f"),
    "rmse_px": ("RMSE px [GeV]", ".1f"),
    "rmse_py": ("RMSE py [GeV]", ".1f"),
    "rmse_pz": ("RMSE pz [GeV]", ".1f"),
    "rmse_pt": ("RMSE pT [GeV]", ".1f"),
    "rmse_eta": ("RMSE eta", ".3f"),
    "rmse_energy": ("RMSE E [GeV]", ".1f"),
    "log_density": ("Mean log density", ".3f"),
    "dp68": ("Within dp68", ".1%"),
    "px": ("In the px interval", ".1%"),
    "py": ("In the py interval", ".1%"),
    "pz": ("In the pz interval", ".1%"),
    "w_mass_median": ("W median [GeV]", ".1f"),
    "w_mass_half_width": ("W half width [GeV]", ".1f"),
    "top_mass_median": ("Top median [GeV]", ".1f"),
    "top_mass_half_width": ("Top half width [GeV]", ".1f"),
    "solved": ("Events solved", ".1%"),
    "jets_right": ("All jets right, if all are there", ".1%"),
    "m_tt_median": ("m_tt over the truth: median", ".3f"),
    "m_tt_half_width": ("m_tt over the truth: half width", ".1%"),
    "m_tt_covered": ("Within m_tt_error", ".1%"),
    "pt_half_width": ("pT half width [GeV]", ".1f"),
    "rapidity_half_width": ("rapidity half width", ".3f"),
}


@dataclass(frozen=True)
class Table:
    """Rows of text under a title; the first row is the header."""

    title: str
    rows: Sequence[Sequence[str]]

    def transposed(self) -> "Table":
        """The same table with rows and columns exchanged."""
        return Table(self.title, list(zip(*self.rows, strict=True)))

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in self.transposed().rows]
        lines = [
            "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in self.rows
        ]
        return "\n".join([self.title, lines[0], "-" * len(lines[0]), *lines[1:]])


def figure_table(title: str, by_method: Mapping[str, Figures]) -> Table:
    """A column per method and a row per figure that at least one method has."""
    rows = [["", *by_method]]
    for key in dict.fromkeys(key for figures in by_method.values() for key in figures):
        known = max((name for name in LABELS if key.endswith(name)), key=len)
        label, spec = LABELS[known]
        cells = [cell(figures.get(key), spec) for figures in by_method.values()]
        if set(cells) != {"-"}:
            rows.append([key.removesuffix(known).replace("_", " ") + label, *cells])
    return Table(title, rows)


def cell(estimate: Estimate | None, spec: str) -> str:
    """A value with its error, or a dash."""
    return "-" if estimate is None else format(estimate, spec)


def bin_labels(edges: Sequence[float], *, counts: bool) -> list[str]:
    """Names for bins of whole numbers (``counts``) or of a continuous quantity."""
    labels = []
    for low, high in pairwise(edges):
        last = high - 1 if counts else high
        if math.isinf(low) or math.isinf(high):
            labels.append(f"{low:g}+" if math.isinf(high) else f"< {high:g}")
        else:
            labels.append(f"{low:g}" + f"{' to ' if low < 0 else '-'}{last:g}" * (low != last))
    return labels


def summary_tables(comparison: Comparison) -> dict[str, Table]:
    """The tables ``accuracy``, ``coverage``, ``masses`` and ``leptonic_b``, unless empty.

    For ttbar: ``tops``, ``assignment``, ``calibration`` and ``diagonals`` too.
    """
    coverage = {name: figures for name, figures in comparison.coverage.items() if figures}
    tables = {
        **(_top_tables(comparison.tops) if comparison.tops else {}),
        "accuracy": figure_table("Accuracy", comparison.accuracy),
        "coverage": figure_table("Coverage (68% expected)", coverage),
        "masses": figure_table("Leptonic W and top mass", comparison.masses),
        "leptonic_b": _leptonic_b_table(comparison),
    }
    return {key: table for key, table in tables.items() if len(table.rows) > 1}


def series_table(title: str, labels: Sequence[str], by_column: Series, spec: str) -> Table:
    """A row for each label that any column fills."""
    columns = [[cell(estimate, spec) for estimate in series] for series in by_column.values()]
    rows = [row for row in zip(labels, *columns, strict=True) if set(row[1:]) - {"-"}]
    return Table(title, [["", *by_column], *rows])


def _top_tables(tops: TopFigures) -> dict[str, Table]:
    jets = [f"{label} jets" for label in bin_labels(tops.jet_edges, counts=True)]
    fifths = [f"prob {low:.1f} to {high:.1f}" for low, high in pairwise(PROBABILITY_EDGES)]
    calibration = {
        f"{name}: {k}": x for name, each in tops.calibration.items() for k, x in each.items()
    }
    diagonals = {name: list(each.values()) for name, each in tops.diagonals.items()}
    responses = list(next(iter(tops.diagonals.values())))
    return {
        "tops": figure_table("The ttbar event, where a method solves it", tops.summary),
        "assignment": series_table(
            "All jets right, if all are there", jets, tops.assignment, ".1%"
        ),
        "calibration": series_table("All jets there and right", fifths, calibration, ".1%"),
        "diagonals": series_table("Mean diagonal of the response", responses, diagonals, ".3f"),
    }


def _leptonic_b_table(comparison: Comparison) -> Table:
    labels = [f"{label} jets" for label in bin_labels(B_JET_EDGES, counts=True)]
    columns = {}
    for name, binned in comparison.binned_b_accuracy.items():
        by_chi_square = "b_slot" not in comparison.predictions[name]
        columns[name + " + chi-square" * by_chi_square] = [comparison.b_accuracy[name], *binned]
    return series_table("Leptonic b jet found", ["All", *labels], columns, ".1%")
