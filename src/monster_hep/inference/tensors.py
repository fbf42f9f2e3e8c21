"""Events as padded tensors, for those who run the torch module themselves."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from monster_hep.events.arguments import Arguments, gathered
from monster_hep.events.conditions import check_constants
from monster_hep.events.padding import PaddedEvents, pad
from monster_hep.events.plausibility import check_sample
from monster_hep.extras import require
from monster_hep.model.file import load

if TYPE_CHECKING:
    from torch import Tensor


@np.errstate(all="ignore")
def pad_events(
    lepton: Any,
    jets: Any,
    met: Any,
    *,
    btag: Any,
    met_resolution: Any = None,
    met_covariance: Any = None,
    top_mass: float | None = None,
    event: Any = None,
    units: str = "GeV",
    model: str | os.PathLike[str] = "default",
    **extras: Any,
) -> "PaddedEvents[Tensor]":
    """Clean, cut, sort and pad events as the reconstructor does for ``model``.

    The other arguments are the reconstructor's. ``reco.module()(*padded[:4])`` gives its answer.

    Examples:
        >>> import monster_hep as mh
        >>> pad_events(**mh.select_objects(mh.sample_events()).arguments()).jets.shape
        torch.Size([2000, 10, 5])
    """
    require("torch", "pad_events")
    import torch

    info = load(model).info
    signature = replace(info.signature, flavour=True)
    events = (source := Arguments(gathered(locals()), signature, units)).read(slice(0, len(source)))
    check_constants(events.constants, signature)
    check_sample(events.present()[0], units)
    padded = pad(events, signature, info.cuts)
    return replace(padded, index=padded.index.astype(np.int64)).map(torch.from_numpy)
