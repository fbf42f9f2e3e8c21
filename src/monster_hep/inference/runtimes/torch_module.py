"""The runtimes of the torch module, in which cleaning is done on tensors too."""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from monster_hep.events.cleaning import MAX_JETS, Batch
from monster_hep.model.file import Model
from monster_hep.nn.base import Network
from monster_hep.nn.build import load_network
from monster_hep.nn.devices import checked_device, record
from monster_hep.nn.threads import torch_threads


def _blank(network: Network, events: int, device: str) -> tuple[Tensor, Tensor]:
    signature = network.signature
    jets = torch.zeros(len(signature.jet_rows), MAX_JETS, events, device=device)
    return torch.ones(len(signature.event_rows), events, device=device), jets


class TorchRuntime:
    """What a GPU runs, on the CPU. It checks a new network against its exported graph."""

    chunk_size = 16384
    undivided = 16
    lanes = 1

    def __init__(self, model: Model, outputs: tuple[str, ...], device: str = "cpu") -> None:
        self.device, self.outputs, self.batch_size = device, outputs, model.info.cache_events
        self.networks = [load_network(model, fold).to(device) for fold in range(model.info.folds)]
        answers = self.networks[0].answers(*_blank(self.networks[0], 1, device), outputs)
        self.rows = {name: len(answer) for name, answer in zip(outputs, answers, strict=True)}

    @contextmanager
    def lane(self, xp: Any) -> Iterator[None]:
        with torch_threads(1):
            yield

    def _to_device(self, array: Any) -> Any:
        return torch.tensor(array)

    def upload(self, batch: Batch) -> Batch:
        event, jets, counts = map(self._to_device, (batch.event, batch.jets, batch.counts))
        numbers = None if batch.numbers is None else self._to_device(batch.numbers)
        return replace(batch, event=event, jets=jets, counts=counts, numbers=numbers)

    def run(self, fold: int, event: Any, jets: Any) -> list[Any]:
        return self.networks[fold].answers(event, jets, self.outputs)

    def download(self, values: Any, xp: Any) -> Any:
        return values.numpy()


class _Replay:
    """A network's kernels on fixed buffers. For few events, launching them is the whole cost."""

    def __init__(self, network: Network, outputs: tuple[str, ...], size: int, device: str) -> None:
        self.event, self.jets = _blank(network, size, device)
        self.lock = threading.Lock()
        self.finished = torch.cuda.Event()

        def work() -> None:
            self.answers = network.answers(self.event, self.jets, outputs)

        self.graph = record(work, torch.device(device))
        torch.cuda.synchronize(device)

    def __call__(self, event: Tensor, jets: Tensor) -> list[Tensor]:
        _, width, events = jets.shape
        with self.lock:
            self.finished.wait()  # another thread's stream may still be using the buffers
            self.event[:, :events] = event
            self.jets.zero_()
            self.jets[:, :width, :events] = jets
            self.graph.replay()
            answers = [answer[:, :events].clone() for answer in self.answers]
            self.finished.record()
        return answers


class CudaRuntime(TorchRuntime):
    """Chunks from the host go through pinned memory, on streams of their own.

    While one lane's chunk is computed, the others' are read, copied in or copied out.
    """

    chunk_size = 2**20
    lanes = 4

    def __init__(self, model: Model, outputs: tuple[str, ...], device: str) -> None:
        super().__init__(model, outputs, str(checked_device(device)))
        self.batch_size = 256 * model.info.cache_events
        self.replay_size = max(512, 4 * model.info.cache_events)
        self.undivided = self.replay_size
        self.replays = [_Replay(n, outputs, self.replay_size, self.device) for n in self.networks]
        # A fixed set, since torch caches memory per stream.
        self.streams: queue.LifoQueue[torch.cuda.Stream] = queue.LifoQueue()
        for _ in range(self.lanes):
            self.streams.put(torch.cuda.Stream(self.device))

    @contextmanager
    def lane(self, xp: Any) -> Iterator[None]:
        stream = self.streams.get()
        try:
            with torch.cuda.device(self.device), torch.cuda.stream(stream if xp is np else None):
                yield
        finally:
            self.streams.put(stream)

    def _to_device(self, array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            return torch.utils.dlpack.from_dlpack(array).to(self.device)
        pinned = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), pin_memory=True)
        np.copyto(pinned.numpy(), array)  # torch's own copy would start its CPU threads
        return pinned.to(self.device, non_blocking=True)

    def upload(self, batch: Batch) -> Batch:
        if isinstance(batch.event, np.ndarray) and len(batch.counts) <= self.replay_size:
            return batch  # the host cleans so few events faster than it could launch the kernels
        return super().upload(batch)

    def run(self, fold: int, event: Any, jets: Any) -> list[Any]:
        if isinstance(event, np.ndarray):
            answers = self.run(fold, self._to_device(event), self._to_device(jets))
            return [self.download(answer, np) for answer in answers]
        if event.shape[1] <= self.replay_size:
            return self.replays[fold](event, jets)
        return super().run(fold, event, jets)

    def download(self, values: Any, xp: Any) -> Any:
        if isinstance(values, np.ndarray):
            return values
        if xp is not np:
            return xp.from_dlpack(values)
        pinned = values.to("cpu", non_blocking=True)
        torch.cuda.current_stream().synchronize()
        return pinned.numpy()
