"""A comparison's figures as tables, for the terminal, Markdown and the report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from monster_hep.evaluation.bootstrap import Estimate
from monster_hep.evaluation.comparison import B_JET_EDGES, Comparison, Figures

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
        labels.append(
            f"{low:g}+" if math.isinf(high) else f"{low:g}" if low == last else f"{low:g}-{last:g}"
        )
    return labels


def summary_tables(comparison: Comparison) -> dict[str, Table]:
    """The tables ``accuracy``, ``coverage``, ``masses`` and ``leptonic_b``, unless empty."""
    coverage = {name: figures for name, figures in comparison.coverage.items() if figures}
    tables = {
        "accuracy": figure_table("Accuracy", comparison.accuracy),
        "coverage": figure_table("Coverage (68% expected)", coverage),
        "masses": figure_table("Leptonic W and top mass", comparison.masses),
        "leptonic_b": _leptonic_b_table(comparison),
    }
    return {key: table for key, table in tables.items() if len(table.rows) > 1}


def _leptonic_b_table(comparison: Comparison) -> Table:
    labels = [f"{label} jets" for label in bin_labels(B_JET_EDGES, counts=True)]
    columns = [["", "All", *labels]]
    for name, binned in comparison.binned_b_accuracy.items():
        by_chi_square = "b_slot" not in comparison.predictions[name]
        cells = [cell(estimate, ".1%") for estimate in (comparison.b_accuracy[name], *binned)]
        columns.append([f"{name} + chi-square" if by_chi_square else name, *cells])
    rows = [row for row in zip(*columns, strict=True) if set(row[1:]) != {"-"}]
    return Table("Leptonic b jet found", rows)
