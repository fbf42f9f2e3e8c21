"""The default network's inputs: an event's physics, seen from its lepton.

In the lepton's frame the lepton points along x with eta = 0, MET has py >= 0, and the boost from
the laboratory is toward +z. Nothing computed there changes when the event is rotated or mirrored.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from monster_hep.kinematics import TOP_MASS, W_MASS
from monster_hep.nn.coordinates import Shell

_TIE_BREAK = 1e-12
_W2, _TOP2 = W_MASS**2, TOP_MASS**2


class Features(NamedTuple):
    """Inputs per event (F, N) and per jet (F, J, N), and what decoding needs.

    Attributes:
        real: 1 for a jet and 0 for an empty slot, (J, N).
        root: pz of the W-mass solutions, which lie at plus and minus it, in the shell's unit.
    """

    event: Tensor
    jets: Tensor
    real: Tensor
    shell: Shell
    root: Tensor


def _peak(x: Tensor, width: float) -> Tensor:
    return width**2 / (x * x + width**2)


def _hadronic_w(p4: Tensor, mass2: Tensor, untagged: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Score each jet's best chance to come from a W, and average the candidate Ws.

    Returns:
        The score (J, N), the scores' sum (N,) and the W's four-momentum (4, N).
    """
    lowered = torch.cat((p4[:1], -p4[1:]))
    half = 0.5 * mass2 - 0.25 * _W2
    excess = (p4.unsqueeze(1) * lowered.unsqueeze(2)).sum(0) + half + half.unsqueeze(1)
    slots = torch.arange(len(mass2), device=p4.device)
    distinct = (slots.reshape(-1, 1, 1) != slots.unsqueeze(1)).to(p4.dtype)
    score = (_peak(excess, 0.15 * _W2) * distinct * untagged.unsqueeze(1)).sum(0) * untagged
    total = score.sum(0)
    return score, total, (p4 * score).sum(1) / (0.5 * total + 0.01)


def features(event: Tensor, jets: Tensor, x: str = "") -> Features:
    """Compute the inputs from raw events (rows, N) and jets (rows, J, N)."""
    lepton_pt, lepton_eta, lepton_phi, _, _, met, met_phi, resolution = event[:8].unbind()
    pt, eta, phi, mass, tag = jets[:5].unbind()
    real = pt.sign()

    # Into the lepton's frame. Where MET or the lepton picks no side, the jets do.
    met_angle, angle = met_phi - lepton_phi, phi - lepton_phi
    met_x, met_y = met * met_angle.cos(), met * met_angle.sin()
    cos, sin = angle.cos(), angle.sin()
    sign_y = (met_y + _TIE_BREAK * (pt * sin).sum(0)).sign()
    sign_z = (lepton_eta + _TIE_BREAK * (pt * eta).sum(0)).sign()
    met_y, sin, eta, boost = met_y * sign_y, sin * sign_y, eta * sign_z, lepton_eta * sign_z
    growth, mass2 = eta.exp(), mass * mass
    lab_z = pt * (0.5 * growth - 0.5 / growth)
    transverse2 = pt * pt + mass2
    half_plus = ((lab_z * lab_z + transverse2).sqrt() + lab_z + 1e-6) * (0.5 * (-boost).exp())
    half_minus = 0.25 * transverse2 / half_plus
    energy, px, py, pz = half_plus + half_minus, pt * cos, pt * sin, half_plus - half_minus
    p4 = torch.stack((energy, px, py, pz))

    # The W-mass solutions, with MET scaled down where its transverse mass is too large.
    met = (met * met + 1).sqrt()
    k, gap = (0.5 * _W2) / lepton_pt, met - met_x + 1e-3
    shrink = (k / gap).clamp(max=1)
    nu_x, nu_y = shrink * met_x, shrink * met_y
    nu_z = ((k - gap).relu() * (k + met + met_x)).sqrt()

    # Masses of each jet with the lepton, with either leptonic W, and with the hadronic W.
    w_score, w_total, w = _hadronic_w(p4, mass2, real - tag)
    along = energy - px
    with_lepton = mass2 + 2 * lepton_pt * along
    with_w = with_lepton + _W2 + energy * (2 * k) + along * (2 * nu_x) - py * (2 * nu_y)
    split = pz * (2 * nu_z)
    with_other_w = mass2 + _W2 + (p4 * torch.cat((2 * w[:1], -2 * w[1:])).unsqueeze(1)).sum(0)
    tops = (
        (torch.stack((with_w - split, with_w + split, with_other_w)) / _TOP2).clamp(min=0.1).log()
    )
    scales = (torch.stack((pt, with_lepton, mass2)).relu() + 1).log()

    told = resolution.sign()
    visible = p4.sum(1)
    total_e = visible[0] + lepton_pt
    logs = torch.stack(
        (lepton_pt, met, gap + 1, nu_z + 10, total_e, pt.sum(0) + 20, resolution + 25 * (1 - told))
    ).log()
    momenta = torch.stack(
        (
            met_x,
            met_y,
            visible[1] + lepton_pt + met_x,
            visible[2] + met_y,
            visible[3],
            w[1],
            w[2],
            w[3],
        )
    )
    compressed = momenta / (momenta.abs() + 150)
    plain = torch.stack(
        (boost, shrink, told, met_x / met, visible[3] / total_e, real.sum(0), tag.sum(0), w_total)
    )
    per_event = torch.cat((logs, compressed, plain))
    shared = torch.cat((logs[:4], logs[6:], plain[:2], plain[5:]))
    if "few" in x:
        shared = torch.cat((logs[:1], logs[3:4], plain[6:7]))
    parts = [
        torch.stack((cos, sin, eta - boost, tag, w_score)),
        scales,
        tops,
        _peak(tops, 0.2),
        shared.unsqueeze(1).expand(-1, pt.shape[0], -1),
    ]
    if "ellipse" in x:
        a = along / k + 1e-4
        c = (
            0.5 * a * (nu_y * nu_y - k * k)
            + energy * k
            - py * nu_y
            - 0.5 * (_TOP2 - _W2 - with_lepton)
        )
        disc = pz * pz - 2 * a * c
        r = disc.relu().sqrt()
        z = torch.stack((pz + r, pz - r)) / a
        dx = (z * z + (nu_y * nu_y - k * k)) / (2 * k) - met_x
        both = torch.cat((z, dx))
        parts.append(both / (both.abs() + 60))
        parts.append((r / (energy + 1)).unsqueeze(0))
    shell = Shell(lepton_pt, lepton_eta, lepton_phi, sign_y, sign_z, nu_y)
    return Features(per_event, torch.cat(parts), real, shell, nu_z / Shell.PZ_UNIT)
