"""A comparison's plots. No pyplot window is opened, and the style holds only while one is drawn."""

import io
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import hist
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from monster_hep.arrays import Array
from monster_hep.evaluation.bootstrap import Estimate, Series
from monster_hep.evaluation.comparison import (
    B_JET_EDGES,
    CATEGORY_EDGES,
    RESIDUAL_EDGES,
    Comparison,
)
from monster_hep.evaluation.prediction import ETA_GRID, TRUE_EVENT, TRUTH
from monster_hep.evaluation.tables import LABELS, bin_labels
from monster_hep.inference import baselines

PALETTE = ("#3f90da", "#bd1f01", "#ffa90e", "#832db6", "#2a9d6f", "#a96b59", "#e76300", "#92dadd")
FIXED_COLOURS = {
    **dict.fromkeys((baselines.BASELINE, baselines.CHI_SQUARE, baselines.WEIGHTING), "#717581"),
    **dict.fromkeys((baselines.PSEUDO_TOP, baselines.ANALYTIC), "#b9ac70"),
    **dict.fromkeys((TRUTH, TRUE_EVENT), "#000000"),
}
STYLE = {
    "font.size": 12,
    "axes.labelsize": 13,
    "legend.fontsize": 13,
    "axes.linewidth": 1.1,
    "lines.linewidth": 1.8,
    "lines.markersize": 5,
    "xaxis.labellocation": "right",
    "yaxis.labellocation": "top",
    **{f"{axis}tick.major.size": 6 for axis in "xy"},
    **{f"{axis}tick.direction": "in" for axis in "xy"},
}
_WIDTH, _LEFT, _LEGEND_COLUMNS = 13, 0.95, 4
_NOTE: dict[str, Any] = {"fontsize": 11, "ha": "right", "parse_math": False}
CATEGORY_LABELS = {"jets": "Jets", "lepton_pt": r"Lepton $p_\mathrm{T}$ [GeV]", "met": "MET [GeV]"}


def render(plot: Callable[..., Figure], *arguments: Any, dpi: int = 110) -> bytes:
    """Draw ``plot(*arguments)`` in the house style and return it as PNG."""
    image = io.BytesIO()
    with matplotlib.style.context(["default", STYLE]):
        plot(*arguments).savefig(image, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
    return image.getvalue()


def colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each method; the baseline and the truth always keep theirs."""
    names = list(names)
    others = [name for name in names if name not in FIXED_COLOURS]
    return {
        name: FIXED_COLOURS.get(name) or PALETTE[others.index(name) % len(PALETTE)]
        for name in names
    }


def panels(
    rows: int, columns: int, legend: Mapping[str, str], height: float = 0, below: float = 0.65
) -> tuple[Figure, Array]:
    """A flat array of axes under one legend of names and colours, which so hides no data.

    A row has ``height`` inches, of which ``below`` are for labels. Margins are fixed, since
    fitting them would take longer than the drawing.
    """
    height = height or (4.8 if rows == 1 else 3.3)
    top = 0.42 + 0.33 * math.ceil(len(legend) / _LEGEND_COLUMNS)
    figure = Figure(figsize=(_WIDTH, whole := top + rows * height))
    handles = [Line2D([], [], color=colour, linewidth=3) for colour in legend.values()]
    placeholders = ["name"] * len(legend)  # a legend would drop a name with a leading underscore
    box = figure.legend(
        handles, placeholders, loc="upper center", ncols=_LEGEND_COLUMNS, frameon=False
    )
    for text, name in zip(box.get_texts(), legend, strict=True):
        text.set(text=name, parse_math=False)
    margins = {
        "left": _LEFT / _WIDTH,
        "right": 0.98,
        "bottom": below / whole,
        "top": 1 - top / whole,
    }
    margins |= {"wspace": _LEFT / (_WIDTH / columns - _LEFT), "hspace": below / (height - below)}
    grid = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins).ravel()
    for axes in grid:
        axes.locator_params(nbins=6)
    return figure, grid


def points(axes: Axes, x: Any, estimates: Sequence[Estimate], colour: str, scale: int = 1) -> None:
    """Draw estimates with their error bars."""
    values, errors = scale * np.reshape([(e.value, e.error) for e in estimates], (-1, 2)).T
    axes.plot(x, values, color=colour, marker="o")
    axes.vlines(x, values - errors, values + errors, color=colour, linewidth=1.2)


def momentum_errors(comparison: Comparison) -> Figure:
    """The distribution of |dp|, and the share of events below each value."""
    colour = colours(comparison.predictions)
    figure, (left, cumulative) = panels(1, 2, colour)
    spectrum(left, comparison, "dp", colour)
    histogram = comparison.histograms["dp"]
    axis = histogram.axes[1]
    for name in colour:
        solved = comparison.sample.weight[np.isfinite(comparison.dp[name])].sum() or np.inf
        share = np.cumsum(histogram[hist.loc(name), :].values()) / solved
        cumulative.plot(axis.edges, [0, *100 * share], color=colour[name])
    _mark_68(cumulative)
    cumulative.set(xlabel=axis.label, ylabel="Events below [%]", ylim=(0, 100))
    for axes in (left, cumulative):
        axes.set_xlim(0, 250)
    return figure


def spectra(comparison: Comparison) -> Figure:
    """The neutrino's pT, eta, phi and energy against the truth."""
    colour = colours([*comparison.predictions, comparison.truth_label])
    figure, grid = panels(2, 2, colour, height=4.3)
    for axes, key in zip(grid, ("pt", "eta", "phi", "energy"), strict=True):
        spectrum(axes, comparison, comparison.prefix + key, colour)
    return figure


def masses(comparison: Comparison) -> Figure:
    """The leptonic W and top mass, and the W's helicity angle."""
    colour = colours([*comparison.predictions, comparison.truth_label])
    figure, (w, top, angle) = panels(1, 3, colour)
    w.set_yscale("log")
    spectrum(w, comparison, "w_mass", colour)
    spectrum(top, comparison, "top_mass", colour)
    spectrum(angle, comparison, "cos_theta_star", colour)
    return figure


def residuals(comparison: Comparison) -> Figure:
    """Bias, resolution and RMSE in bins of the true eta, pT and energy."""
    colour = colours(comparison.predictions)
    figure, grid = panels(3, 3, colour)
    titles = {"bias": "Bias", "resolution": "Resolution", "rmse": "RMSE"}
    for row, (key, edges) in zip(grid.reshape(3, 3), RESIDUAL_EDGES.items(), strict=True):
        centres = np.convolve(edges, [0.5, 0.5], "valid")
        for axes, (statistic, title) in zip(row, titles.items(), strict=True):
            for name in colour:
                points(axes, centres, comparison.binned[name][key][statistic], colour[name])
            unit = "" if key == "eta" else " [GeV]"
            axes.set(xlabel=f"True {_label(comparison, key)}", ylabel=title + unit)
        row[0].axhline(0, color="black", linewidth=0.8, linestyle="--")
    return figure


def coverage(comparison: Comparison) -> Figure:
    """The coverage of dp68 and of each interval, in bins of jet count, lepton pT and MET."""
    binned = {name: regions for name, regions in comparison.binned_coverage.items() if regions}
    regions = [key for key in LABELS if any(key in each for each in binned.values())]
    colour = colours(comparison.predictions)
    figure, grid = panels(len(regions), 3, {name: colour[name] for name in binned}, height=2.6)
    for row, region in zip(grid.reshape(-1, 3), regions, strict=True):
        for axes, (key, edges) in zip(row, CATEGORY_EDGES.items(), strict=True):
            series = {name: each[region][key] for name, each in binned.items() if region in each}
            categories(axes, bin_labels(edges, counts=key == "jets"), series, colour)
            _mark_68(axes)
            low, high = axes.get_ylim()
            axes.set_ylim(min(low, 58), max(high, 78))
        row[0].set_ylabel(f"{LABELS[region][0]} [%]", loc="center", fontsize=11)
    for axes, label in zip(grid[-3:], CATEGORY_LABELS.values(), strict=True):
        axes.set_xlabel(label)
    return figure


def leptonic_b(comparison: Comparison) -> Figure:
    """How often the leptonic b is right, by jet count."""
    colour = colours(comparison.predictions)
    figure, (axes,) = panels(1, 1, colour)
    categories(axes, bin_labels(B_JET_EDGES, counts=True), comparison.binned_b_accuracy, colour)
    axes.set(xlabel="Jets", ylabel="Leptonic b right [%]")
    return figure


def posteriors(comparison: Comparison) -> Figure:
    """The eta marginals of the first events, with each point estimate and the truth."""
    colour = colours([*comparison.predictions, comparison.truth_label])
    (figure, grid), eta = panels(2, 3, colour), f"{comparison.prefix}eta"
    for event, axes in enumerate(grid[: len(comparison)]):
        axes.axvline(comparison.truth[eta][event], color=colour[comparison.truth_label])
        for name, prediction in comparison.predictions.items():
            axes.axvline(prediction[eta][event], color=colour[name], linestyle=":")
            if "eta_density" in prediction:
                density = prediction["eta_density"][event]
                axes.plot(ETA_GRID, density, color=colour[name])
                axes.fill_between(ETA_GRID, density, color=colour[name], alpha=0.12)
        axes.set(xlabel=_label(comparison, "eta"), ylabel="Density", xlim=(-5, 5), ylim=(0, None))
    return figure


def spectrum(axes: Axes, comparison: Comparison, key: str, colour: Mapping[str, str]) -> None:
    """Draw one quantity for each method in ``colour``, over a panel of ratios.

    They are to the truth, which is shaded; without it, to the usual baseline or the last method.
    """
    candidates = (comparison.truth_label, *baselines.LABELS, list(colour)[-1])
    histogram, reference = comparison.histograms[key], next(x for x in candidates if x in colour)
    axis, (left, bottom, width, height) = histogram.axes[1], axes.get_position().bounds
    axes.set_position((left, bottom + 0.28 * height, width, 0.72 * height))
    below = axes.figure.add_axes((left, bottom, width, 0.25 * height), sharex=axes)
    sums = {name: histogram[hist.loc(name), :].view() for name in colour}
    whole = np.where(sums[reference].value > 0, sums[reference].value, np.nan)
    for name, own in sums.items():
        style: dict[str, Any] = {"edgecolor": colour[name], "linewidth": 1.8}
        if name == comparison.truth_label:
            style |= {"fill": True, "facecolor": (colour[name], 0.13), "linewidth": 0.9}
        axes.stairs(own.value, axis.edges, **style)
        if name != reference:
            below.stairs(own.value / whole, axis.edges, baseline=None, color=colour[name], lw=1.5)
    error = np.sqrt(sums[reference].variance) / whole
    band: dict[str, Any] = {"fill": True, "color": colour[reference], "alpha": 0.13, "linewidth": 0}
    below.stairs(1 + error, axis.edges, baseline=1 - error, **band)
    below.axhline(1, color=colour[reference], linewidth=0.8, linestyle="--")
    axes.set(ylabel="Events", xlim=axis.edges[[0, -1]])
    axes.tick_params(labelbottom=False)
    if reference == comparison.truth_label:
        below.set(xlabel=axis.label, ylim=(0, 2), yticks=(0.5, 1, 1.5))
        below.set_ylabel("/ truth", loc="center")
    else:
        below.set(xlabel=axis.label, ylim=(0, 3), yticks=(1, 2))
        below.set_ylabel("Ratio", loc="center")
        below.text(0.97, 0.75, f"to {reference}", transform=below.transAxes, **_NOTE)


def _label(comparison: Comparison, key: str) -> str:
    return str(comparison.histograms[comparison.prefix + key].axes[1].label)


def categories(
    axes: Axes, labels: list[str], series: Series, colour: Mapping[str, str], scale: int = 100
) -> None:
    """Draw each method's estimates side by side, in the bins that the first one fills."""
    filled = np.flatnonzero([math.isfinite(each.value) for each in next(iter(series.values()))])
    for index, (name, estimates) in enumerate(series.items()):
        x = np.arange(len(filled)) + 0.05 * (index - (len(series) - 1) / 2)
        points(axes, x, [estimates[i] for i in filled], colour[name], scale)
    axes.set_xticks(range(len(filled)), [labels[i] for i in filled], fontsize=10)
    axes.margins(x=0.12)


def _mark_68(axes: Axes) -> None:
    axes.axhline(68, color="black", linewidth=0.8, linestyle="--")
