"""Running a model: in ONNX Runtime on the CPU, or in torch on a GPU."""

from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, Protocol

from monster_hep.arrays import Array
from monster_hep.events.cleaning import Batch
from monster_hep.extras import require
from monster_hep.model.file import Model


class Runtime(Protocol):
    """Computes some outputs of a model."""

    device: str
    rows: dict[str, int]
    """Of each output."""
    chunk_size: int
    """Events read and cleaned at a time."""
    batch_size: int
    """Events given to the network at a time."""
    undivided: int
    """So few are not worth grouping by their numbers of jets."""
    lanes: int
    """The fewest threads that keep the device busy with data from the host."""

    def lane(self, xp: Any) -> AbstractContextManager[object]:
        """The context in which a thread works on one chunk of ``xp``'s arrays."""

    def upload(self, batch: Batch) -> Batch:
        """Move a batch to where the network runs."""

    def run(self, fold: int, event: Array, jets: Array) -> list[Array]:
        """Return each output's rows for padded events."""

    def download(self, values: Array, xp: Any) -> Array:
        """Return results as an array of ``xp``, NumPy or CuPy."""


@lru_cache(maxsize=16)
def runtime_for(model: Model, outputs: tuple[str, ...], device: str) -> Runtime:
    """Return this process's runtime for a model, since coffea unpickles a processor per chunk."""
    if device == "cpu":
        from monster_hep.inference.runtimes.onnx_cpu import OnnxRuntime

        return OnnxRuntime(model, outputs)
    require("torch", f"the device {device!r}")
    from monster_hep.inference.runtimes.torch_module import CudaRuntime, TorchRuntime

    return (
        TorchRuntime(model, outputs) if device == "torch" else CudaRuntime(model, outputs, device)
    )
