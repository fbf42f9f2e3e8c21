"""How the points of a whole ttbar event are judged in training."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from monster_hep.events.flat import masses_of
from monster_hep.events.padding import in_order
from monster_hep.nn.base import Examples
from monster_hep.nn.networks.sets import TYPICAL_P68, error_loss, pinball

TYPICAL_WIDTH = 0.08
"""Of ln(m_tt)."""
THRESHOLD_WIDTH = 0.15
_SPECTRUM_WIDTHS = (0.25, 0.3, 0.5)


def rapidity(momenta: Tensor, mass: Tensor) -> Tensor:
    """Return that of momenta (vectors, 3, N)."""
    return (momenta[:, 2] / (momenta[:, :2].square().sum(1) + mass * mass).sqrt()).asinh()


def above_threshold(log_m_tt: Tensor, mass: Tensor) -> Tensor:
    """Return a rising function of m_tt, whose spectrum is nearly Gaussian for any top mass."""
    return ((log_m_tt.exp() / mass - 2) * (1 / THRESHOLD_WIDTH)).asinh()


class Tops(NamedTuple):
    """Both tops' momenta (2, 3, N), their mass, and ln(m_tt)."""

    momenta: Tensor
    mass: Tensor
    log_m_tt: Tensor

    @classmethod
    def true(cls, examples: Examples, momenta: Tensor) -> "Tops":
        """The truth, with its momenta in some frame."""
        signature, truth = examples.signature, examples.named_truth()
        one, other = (truth[f"{name}_mass"] for name in signature.named("massive_vector"))
        m_tt = masses_of(signature, truth)["m_tt"]
        return cls(momenta, (0.5 * (one + other)).clamp(min=1), m_tt.clamp(min=1).log())

    def spectra(self) -> tuple[Tensor, Tensor, Tensor]:
        """pT, rapidity and m_tt, in forms whose spectra hardly depend on the top mass."""
        pt = (self.momenta[:, :2].square().sum(1) + 1).sqrt()
        further = rapidity(self.momenta, self.mass), above_threshold(self.log_m_tt, self.mass)
        return (pt / self.mass + 0.4).log(), *further


def momentum_loss(points: Tensor, truth: Tensor, typical: Tensor, tail: float) -> Tensor:
    """Of the leading vectors, (vectors, 3, N), each with a ``typical`` P68, and P95 over that."""
    miss = ((points - truth[: len(points)]).square().sum(1) + 1).sqrt()
    scaled = miss * TYPICAL_P68 / typical[: len(points)]
    return error_loss(scaled, core=4, tail=5, p95=tail * TYPICAL_P68).sum(0)


def mass_loss(found: Tops, log_width: Tensor, true: Tops) -> Tensor:
    """Of m_tt, with a soft step that narrows its central 68%; of its error; of the top mass."""
    miss = (found.log_m_tt - true.log_m_tt) / TYPICAL_WIDTH
    of_m_tt = miss.square().log1p() + 1.5 * (5 * (miss.abs() - 1)).sigmoid()
    share = (true.log_m_tt - found.log_m_tt.detach()).expm1().abs()
    of_error = pinball((share / TYPICAL_WIDTH + 1e-6).log() - log_width)
    of_mass = ((found.mass / true.mass).log() / 0.08).square().log1p()
    return 0.6 * of_m_tt + 0.3 * of_error + 0.3 * of_mass


def folded(spectra: tuple[Tensor, Tensor, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """The same without the rapidity's sign, which depends on the frame."""
    return spectra[0], spectra[1].abs(), spectra[2]


def unfolding_loss(found: Tops, true: Tops, flattening: Iterable[nn.Module]) -> Tensor:
    """With weights that flatten each spectrum, an estimate is not drawn toward its peak."""
    ours, theirs = found._replace(mass=true.mass).spectra(), true.spectra()
    terms = [
        weight_of(where) * ((value - target) / width).square().log1p()
        for weight_of, where, value, target, width in zip(
            flattening, folded(theirs), ours, theirs, _SPECTRUM_WIDTHS, strict=True
        )
    ]
    return torch.vstack(terms).sum(0)


def grouped(
    examples: Examples, widths: tuple[int, ...]
) -> tuple[Examples, Tensor, list[tuple[slice, int]]]:
    """Sort the jets by pT, and the events by their number, whose cube the assignments grow as.

    Also returns the events' order, and runs of them with the slots that each needs.
    """
    by_pt, label = examples.slots[0].argsort(dim=0, descending=True, stable=True), examples.label
    label = torch.where(label >= 0, by_pt.argsort(0).gather(0, label.clamp(min=0)), label)
    if examples.signature.alike:
        one, other = examples.signature.alike
        label[one], label[other] = in_order(label[one], label[other])
    slots = examples.slots.gather(1, by_pt.expand_as(examples.slots))
    counts, order = (slots[0] > 0).sum(0).sort(stable=True)
    groups = [(slice(None), len(by_pt))]
    if counts.is_cpu:  # a GPU needs fixed shapes
        ends = [int((counts <= width).sum()) for width in widths]
        spans = zip([0, *ends], [*ends, len(counts)], strict=True)
        groups = [(slice(a, b), max(int(counts[b - 1]), 1)) for a, b in spans if a < b]
    return replace(examples, slots=slots, label=label).take(order), order, groups
