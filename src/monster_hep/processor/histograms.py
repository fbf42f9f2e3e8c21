"""The processor's histograms of one chunk."""

from collections.abc import Mapping, Sequence

import hist
import numpy as np

from monster_hep.analysis import spectra
from monster_hep.analysis.chunks import Reconstruction
from monster_hep.arrays import Array
from monster_hep.model.signature import VECTOR
from monster_hep.physics.kinematics import Momentum

Histograms = dict[str, spectra.Histogram]


def stacked(parts: Mapping[str, Histograms], order: Sequence[str]) -> Histograms:
    """Join each variation's histograms along a new first axis."""
    # It may grow, so that files with other variations merge and can then be refused by name.
    axis = hist.axis.StrCategory(order, name="variation", growth=True)
    result = {}
    for name, like in parts[order[0]].items():
        result[name] = whole = hist.Hist(axis, *like.axes, storage=hist.storage.Weight())
        whole.view(flow=True)[...] = np.stack([parts[x][name].view(flow=True) for x in order])
    return result


@np.errstate(all="ignore")
def histograms_of(done: Reconstruction) -> Histograms:
    """The spectra of the events that every method answers and that have a finite weight."""
    usable = done.answered & (done.events.weight is None or np.isfinite(done.events.weight))
    events, signature = done.events, done.results["network"].signature
    rows = slice(0, len(usable)) if usable.all() else np.flatnonzero(usable)
    lepton = Momentum.of(events.columns, "lepton_").take(rows).astype(np.float32)
    weight = None if events.weight is None else events.weight[rows]

    def quantities(columns: dict[str, Array]) -> spectra.Quantities:
        # Single precision is ample for binning, and halves the cost of the kinematics.
        used = {
            k: x[rows].astype(np.float32)
            for k, x in columns.items()
            if k.endswith((*VECTOR, "m_tt"))
        }
        return spectra.quantities(signature, used, lepton)

    histograms = spectra.book(signature, list(done.results), "truth", with_b=False)
    if events.truth:
        truth = quantities(events.true_rows(signature))
        known = events.has_truth(signature)[rows]
        spectra.fill_spectra(histograms, "truth", truth, weight)
    for method, result in done.results.items():
        found, solved = quantities(result.columns), result.valid[rows]
        own = slice(None) if solved.all() else np.flatnonzero(solved)
        spectra.fill_spectra(histograms, method, found, weight, own)
        if events.truth:
            misses = spectra.residuals(signature, found, truth)
            spectra.fill_spectra(histograms, method, misses, weight, np.flatnonzero(known & solved))
    return histograms
