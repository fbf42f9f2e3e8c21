"""The plots of the whole ttbar event."""

import numpy as np
from matplotlib.figure import Figure

from monster_hep.evaluation.comparison import Comparison
from monster_hep.evaluation.plots import categories, colours, panels, points, spectrum
from monster_hep.evaluation.tables import bin_labels
from monster_hep.evaluation.tops import LINEARITY_EDGES, TopFigures

_NAMES = {
    "m_tt": r"$m_{t\bar{t}}$",
    "pt": r"top $p_T$",
    "rapidity": r"top $y$",
    "dphi_ll": r"$\Delta\phi_{\ell\ell}$",
}
_RESIDUALS = {"m_tt": "over the truth", "pt": "less the truth [GeV]", "rapidity": "less the truth"}


def _figures(comparison: Comparison) -> TopFigures:
    assert comparison.tops is not None
    return comparison.tops


def spectra(comparison: Comparison) -> Figure:
    """m_tt, and a top's pT and rapidity, against the truth."""
    colour = colours([*comparison.predictions, comparison.truth_label])
    figure, grid = panels(1, 3, colour)
    for axes, name in zip(grid, _figures(comparison).names.values(), strict=True):
        spectrum(axes, comparison, name, colour)
    grid[0].set_xlim(250, 1500)
    return figure


def assignment(comparison: Comparison) -> Figure:
    """How often every jet is right: by jet count, and against ``prob``."""
    tops, colour = _figures(comparison), colours(comparison.predictions)
    figure, (left, right) = panels(1, 2, colour)
    categories(left, bin_labels(tops.jet_edges, counts=True), tops.assignment, colour)
    left.set(xlabel="Jets", ylabel="Right, if all are there [%]")
    for name, series in tops.calibration.items():
        points(right, [100 * x.value for x in series["said"]], series["right"], colour[name], 100)
    right.plot([0, 100], [0, 100], color="black", linewidth=0.8, linestyle="--")
    right.set(xlabel="prob [%]", ylabel="All there and right [%]")
    return figure


def linearity(comparison: Comparison) -> Figure:
    """The median and half width of each residual, in bins of the truth."""
    tops, colour = _figures(comparison), colours(comparison.predictions)
    figure, grid = panels(2, 3, colour, height=4.2, below=1.15)
    for column, (key, edges) in zip(grid.reshape(2, 3).T, LINEARITY_EDGES.items(), strict=True):
        for axes, statistic in zip(column, ("median", "half_width"), strict=True):
            series = {name: each[key][statistic] for name, each in tops.linearity.items()}
            categories(axes, bin_labels(edges, counts=False), series, colour, scale=1)
            axes.tick_params("x", labelrotation=45, labelsize=10)
            axes.set_ylabel(statistic.replace("_", " ").capitalize())
        column[0].axhline(key == "m_tt", color="black", linewidth=0.8, linestyle="--")
        column[0].set_title(f"{_NAMES[key]} {_RESIDUALS[key]}")
        column[1].set_xlabel(f"True {_NAMES[key]}" + " [GeV]" * (key != "rapidity"))
    return figure


def responses(comparison: Comparison) -> Figure:
    """Each method's response matrices, with the mean of their diagonals."""
    tops = _figures(comparison)
    rows, columns = len(tops.responses), len(next(iter(tops.responses.values())))
    figure = Figure(figsize=(13, 0.3 + 14 / columns * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for row, (name, matrices) in zip(grid, tops.responses.items(), strict=True):
        for axes, (key, matrix) in zip(row, matrices.items(), strict=True):
            axes.imshow(matrix, origin="lower", cmap="Blues", vmin=0, vmax=1)
            for (true, found), share in np.ndenumerate(matrix) if " x " not in key else ():
                text, ink = (
                    f"{share:.2f}" * bool(np.isfinite(share)),
                    "white" if share > 0.55 else "black",
                )
                axes.text(found, true, text, ha="center", va="center", fontsize=10, color=ink)
            title = r" $\times$ ".join(_NAMES[part] for part in key.split(" x "))
            axes.set(title=f"{title}: {tops.diagonals[name][key].value:.2f}", xticks=[], yticks=[])
        row[0].set_ylabel(f"{name}\nTrue cell", loc="center", fontsize=13, parse_math=False)
    for axes in grid[-1]:
        axes.set_xlabel("Reconstructed cell", loc="center", fontsize=13)
    return figure
