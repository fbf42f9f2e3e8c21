"""What the runtimes of NumPy arrays share."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from monster_hep.arrays import Array
from monster_hep.errors import DeviceError
from monster_hep.events.cleaning import Batch


class HostRuntime:
    """All of ``Runtime`` but its ``rows``, ``batch_size`` and ``run``."""

    device = "cpu"
    chunk_size = 32768
    undivided = 16
    lanes = 1

    def lane(self, xp: Any) -> AbstractContextManager[object]:
        if xp is not np:
            raise DeviceError(
                "the arrays are on the GPU: use a reconstructor with device='cuda', "
                "or move them with ak.to_backend(array, 'cpu')"
            )
        return nullcontext()

    def upload(self, batch: Batch) -> Batch:
        return batch

    def download(self, values: Array, xp: Any) -> Array:
        return np.asarray(values)
