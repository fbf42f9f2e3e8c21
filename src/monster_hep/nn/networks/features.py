"""The set networks' inputs: an event's physics, seen from its lepton.

In the lepton's frame the lepton points along x with eta = 0, MET has py >= 0, and the boost from
the laboratory is toward +z. Nothing computed there changes when the event is rotated or mirrored.

A quantity of the event has the shape (1, N) and one of its jets (1, J, N). They broadcast, and
they join without the reshaping steps that would dominate a small call to the exported graph.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor, nn

from monster_hep.density.coordinates import Shell, WideShell
from monster_hep.events.cleaning import MAX_JETS
from monster_hep.model.signature import CONDITIONS, Signature
from monster_hep.physics.kinematics import TOP_MASS, W_MASS, minkowski

EVENT_FEATURES, JET_FEATURES = 23, 24
TOLD_EVENT_FEATURES, TOLD_JET_FEATURES = 4, 3
_FADE = 1.5
TIE_BREAK = 1e-12
_W2, _TOP2 = W_MASS**2, TOP_MASS**2
TYPICAL_RESOLUTION = 25.0
PAIRS = sorted(combinations(range(MAX_JETS), 2), key=max)
"""Of slots, ordered by the later one, so that those of J jets come first."""


class Frame(NamedTuple):
    """The event in the lepton's frame. On the W mass shell, the neutrino has E - px = ``k``.

    MET has E - px = ``gap``; where that is more than ``k``, ``shrink`` scales it onto the shell.
    """

    met_x: Tensor
    met_y: Tensor
    root: Tensor
    k: Tensor
    gap: Tensor
    shrink: Tensor
    resolution: Tensor

    def mass_coordinate(self) -> Tensor:
        """The least u of ``Shell`` that MET allows, or 0."""
        return (self.shrink.log() * (-0.5 / Shell.WIDTH)).asinh()


class Told(NamedTuple):
    """What a network knows beyond the event, each (1, N), and where jets start to fade in."""

    stretch_x: Tensor
    stretch_xy: Tensor
    top_mass: Tensor
    jet_min_pt: float

    @classmethod
    def of(cls, event: Tensor, signature: Signature, jet_min_pt: float) -> "Told":
        """From an event's rows. What a model does not take is zero."""
        rows = dict(zip(signature.event_rows, event.split(1), strict=False))
        names = (*CONDITIONS["met_covariance"], "top_mass")
        x, xy, top_mass = (rows.get(name, event[:1] * 0) for name in names)
        return cls(x, xy, top_mass, jet_min_pt)

    def faded(self, pt: Tensor) -> Tensor:
        """From 0 to 1, so that a jet that crosses the threshold moves nothing by a step."""
        return ((pt - self.jet_min_pt) * (1 / _FADE)).clamp(0, 1)

    def stretch(self, phi: Tensor, sign_y: Tensor) -> list[Tensor]:
        """The stretch of MET's covariance, in a frame that is turned and mirrored."""
        cos2, sin2 = (2 * phi).cos(), (2 * phi).sin()
        along = self.stretch_x * cos2 + self.stretch_xy * sin2
        return [along, (self.stretch_xy * cos2 - self.stretch_x * sin2) * sign_y]


class Features(NamedTuple):
    """Inputs per event (F, N) and per jet (F, J, N), and what decoding needs.

    Attributes:
        shared: The further inputs of each jet that are the same for all of an event's, (F, N).
        real: 1 for a jet and 0 for an empty slot, or between for one that fades in, (J, N).
        root: pz of the W-mass solutions, which lie at plus and minus it, in the shell's unit.
        frame: Each (1, N).
        p4: Each jet's E, px, py and pz, (4, J, N).
        activity: The scalar sum of the jets' pT, the lepton's and MET, (1, N).
    """

    event: Tensor
    jets: Tensor
    shared: Tensor
    real: Tensor
    shell: Shell
    root: Tensor
    frame: Frame
    p4: Tensor
    activity: Tensor

    def wide_shell(self) -> WideShell:
        """The shell with units that suit each event. Beyond it, pz spreads as far as MET lies."""
        frame = self.frame
        py_unit = 0.5 * frame.resolution + 0.01 * frame.gap + 12
        pz_unit = 0.5 * (frame.gap - frame.k).relu() + 50
        return WideShell(*self.shell.context[:5], frame.met_y[0], py_unit[0], pz_unit[0])


def each_jets(own: Tensor, shared: Tensor) -> Tensor:
    """All the inputs of each jet, (F, J, N)."""
    return torch.cat((own, shared.unsqueeze(1).expand(-1, own.shape[1], -1)))


def squashed(x: Tensor, scale: float) -> Tensor:
    """Return a value between -1 and 1, which is 1/2 at ``scale``."""
    return x / (x.abs() + scale)


def odds_of(logit: Tensor) -> Tensor:
    """Return the exponential, within a range whose products stay finite. Far below it, zero."""
    return logit.clamp(max=25.0).exp() * (logit > -50)


def peak(x: Tensor, width: float) -> Tensor:
    """Return a curve of height 1 / width^2 that falls to half at +-width."""
    return (x * x + width**2).reciprocal()


def boosted(pt: Tensor, eta: Tensor, mass2: Tensor, boost: Tensor) -> tuple[Tensor, Tensor]:
    """Return E and pz after a boost along the beam, by way of E + pz and E - pz."""
    growth = eta.exp()
    lab_z = (0.5 * pt) * (growth - growth.reciprocal())
    transverse2 = pt * pt + mass2
    half_plus = ((lab_z * lab_z + transverse2).sqrt() + lab_z + 1e-6) / (2 * boost.exp())
    half_minus = 0.25 * transverse2 / half_plus
    return half_plus + half_minus, half_plus - half_minus


class WScores(nn.Module):
    """Scores each untagged jet by how nearly it makes a W with the others.

    Products with a table of each pair's members gather the pairs, and sum over them.
    """

    members: Tensor
    metric: Tensor
    _WIDTH = 0.3 * _W2

    def __init__(self) -> None:
        super().__init__()
        members = nn.functional.one_hot(torch.tensor(PAIRS).T).float()
        metric = torch.tensor([[1.0, -1.0, -1.0, -1.0]]) / self._WIDTH
        self.register_buffer("members", members, persistent=False)
        self.register_buffer("metric", metric, persistent=False)

    def forward(self, p4: Tensor, untagged: Tensor) -> Tensor:
        slots = p4.shape[1]
        pairs = torch.sym_max(slots * (slots - 1) // 2, 1)
        one, other = (self.members[i][:pairs, :slots] for i in (0, 1))
        summed = (both := one + other) @ p4
        mass2 = (self.metric @ (summed * summed).flatten(1)).reshape(1, pairs, -1)
        excess = mass2 - _W2 / self._WIDTH
        return both.T @ ((one @ untagged) * (other @ untagged) / (excess * excess + 1))


def _sums(*quantities: Tensor) -> Sequence[Tensor]:
    """Sum each over the jets. ONNX Runtime does several together faster than it does one."""
    return tuple(torch.cat(quantities).sum(1).split(1))


def _top_peaks(tops: Tensor, tag: Tensor, real: Tensor, is_told: Tensor) -> list[Tensor]:
    """Where no top mass is given, that of the other jets' hadronic top, the last row, stands in."""
    (leptonic, hadronic), weight = tops.split([2, 1]), tag + 0.05 * real
    weighted = weight * hadronic
    total, count = _sums(weighted, weight)
    other = (total - weighted) / (count - weight + 0.01)
    untold = peak(leptonic - other * (1 - is_told), 0.2)
    return [untold, is_told / (hadronic * hadronic + 0.2**2), other]


def features(event: Tensor, jets: Tensor, w_scores: WScores, told: Told | None = None) -> Features:
    """Compute the inputs from raw events (rows, N) and jets (rows, J, N)."""
    lepton_pt, lepton_eta, lepton_phi, _, _, met, met_phi, resolution, *_ = event.split(1)
    pt, eta, phi, mass, tag, *_ = jets.split(1)
    mass2 = mass * mass
    if told is None:
        real, counted_pt = pt.sign(), pt
    else:
        real = told.faded(pt)
        tag, counted_pt = tag * real, pt * real

    # Into the lepton's frame. Where MET or the lepton picks no side, the jets do.
    met_angle, angle = met_phi - lepton_phi, phi - lepton_phi
    met_x, met_y = met * met_angle.cos(), met * met_angle.sin()
    cos, sin = angle.cos(), angle.sin()
    lean_y, lean_z, jet_count, tag_count, jets_pt = _sums(pt * sin, pt * eta, real, tag, counted_pt)
    sign_y, sign_z = (met_y + TIE_BREAK * lean_y).sign(), (lepton_eta + TIE_BREAK * lean_z).sign()
    met_y, sin, eta, boost = met_y * sign_y, sin * sign_y, eta * sign_z, lepton_eta * sign_z
    (energy, pz), px, py = boosted(pt, eta, mass2, boost), pt * cos, pt * sin
    p4 = (energy, px, py, pz)

    # The W-mass solutions have E - px = k. MET is scaled down where its mT is too large.
    met = (met * met + 1).sqrt()
    k, gap = (0.5 * _W2) / lepton_pt, met - met_x + 1e-3
    shrink = (k / gap).clamp(max=1)
    nu_x, nu_y = shrink * met_x, shrink * met_y
    nu_z = ((k - gap).relu() * (k + met + met_x)).sqrt()

    # The hadronic W is the average of the pairs of jets, weighted by their scores.
    stacked = torch.cat(p4)
    w_score = w_scores(stacked, real - tag)
    jets_e, jets_x, jets_y, jets_z, w_total = _sums(stacked * real if told else stacked, w_score)
    w = ((stacked * w_score).sum(1) / (0.5 * w_total + 0.01)).split(1)

    # Half the squared mass of each jet with the lepton, either leptonic W, and the hadronic W.
    along, unbound = energy - px, 0.5 * (mass2 + _W2)
    with_lepton = lepton_pt * along
    with_w, split = unbound + with_lepton + energy * k + along * nu_x - py * nu_y, pz * nu_z
    with_other_w = unbound + minkowski(p4, w)
    top2: Tensor | float = _TOP2
    of_top, of_met = [], [resolution.sign()]
    visible_e, resolution = jets_e + lepton_pt, resolution + TYPICAL_RESOLUTION * (1 - of_met[0])
    if told:
        of_top += [told.top_mass.sign(), (minkowski(w, w) * (1 / _W2)).clamp(0.3, 3.0).log()]
        top2 = told.top_mass * told.top_mass + _TOP2 * (1 - of_top[0])
        of_met += told.stretch(lepton_phi, sign_y)
    tops = torch.cat((with_w - split, with_w + split, with_other_w)) * (2 / top2)
    tops = tops.clamp(min=0.1).log()
    peaks = [peak(tops, 0.2)] if told is None else _top_peaks(tops, tag, real, of_top[0])

    # What each jet is told of its event, and what only the event's layers are.
    scales = torch.cat((lepton_pt, met, gap + 1, nu_z + 10, resolution)).log()
    shared = torch.cat((scales, boost, shrink, jet_count, tag_count, w_total, *of_top))
    momenta = torch.cat((met_x, met_y, jets_x + lepton_pt + met_x, jets_y + met_y, jets_z, *w[1:]))
    activity = torch.cat((visible_e, jets_pt + 20)).log()
    ratios = (squashed(momenta, 150), met_x / met, jets_z / visible_e)
    per_event = torch.cat((shared, activity, *of_met, *ratios))

    sizes = (torch.cat((pt, with_lepton, mass.abs())) + 1).log()
    per_jet = torch.cat((cos, sin, eta - boost, tag, w_score, sizes, tops, *peaks))
    shell = Shell(*(x[0] for x in (lepton_pt, lepton_eta, lepton_phi, sign_y, sign_z, nu_y)))
    frame = Frame(met_x, met_y, nu_z, k, gap, shrink, resolution)
    root, total = nu_z[0] / Shell.PZ_UNIT, jets_pt + lepton_pt + met
    return Features(per_event, per_jet, shared, real[0], shell, root, frame, stacked, total)
