"""Running a model: in ONNX Runtime on the CPU, or in torch on a GPU."""

from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, Protocol

from monster_hep.batch import Batch
from monster_hep.kinematics import Array
from monster_hep.modelfile import Model


class Runtime(Protocol):
    """Computes one output of a model."""

    device: str
    rows: int
    """Of the output."""
    chunk_size: int
    """Events read and cleaned at a time."""
    batch_size: int
    """Events given to the network at a time."""
    lanes: int
    """The fewest threads that keep the device busy with data from the host."""

    def lane(self, xp: Any) -> AbstractContextManager[object]:
        """The context in which a thread works on one chunk of ``xp``'s arrays."""

    def upload(self, batch: Batch) -> Batch:
        """Move a batch to where the network runs."""

    def run(self, fold: int, event: Array, jets: Array) -> Array:
        """Return the output's rows for padded events."""

    def download(self, values: Array, xp: Any) -> Array:
        """Return results as an array of ``xp``, NumPy or CuPy."""


@lru_cache(maxsize=16)
def runtime_for(model: Model, output: str, device: str) -> Runtime:
    """Return this process's runtime for a model, since coffea unpickles a processor per chunk."""
    if device == "cpu":
        from monster_hep.runtimes.onnx_cpu import OnnxRuntime

        return OnnxRuntime(model, output)
    from monster_hep.runtimes.torch_cuda import CudaRuntime

    return CudaRuntime(model, output, device)
