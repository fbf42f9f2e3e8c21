"""The GPU runtime: the torch module, with cleaning and features on the device too."""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from monster_hep.batch import EVENT_ROWS, JET_ROWS, MAX_JETS, Batch
from monster_hep.kinematics import Array
from monster_hep.modelfile import Model, ModelInfo
from monster_hep.nn.base import Network
from monster_hep.nn.build import load_network
from monster_hep.nn.devices import checked_device, record


class _Replay:
    """A network's kernels on fixed buffers. For few events, launching them is the whole cost."""

    def __init__(
        self, network: Network, output: str, info: ModelInfo, size: int, device: torch.device
    ) -> None:
        self.event = torch.ones(len(EVENT_ROWS) + len(info.event_extras), size, device=device)
        self.jets = torch.zeros(len(JET_ROWS) + len(info.jet_extras), MAX_JETS, size, device=device)
        self.lock = threading.Lock()
        self.finished = torch.cuda.Event()

        def work() -> None:
            (self.answer,) = network.answers(self.event, self.jets, (output,))

        self.graph = record(work, device)
        torch.cuda.synchronize(device)

    def __call__(self, event: Tensor, jets: Tensor) -> Tensor:
        _, width, events = jets.shape
        with self.lock:
            self.finished.wait()  # another thread's stream may still be using the buffers
            self.event[:, :events] = event
            self.jets.zero_()
            self.jets[:, :width, :events] = jets
            self.graph.replay()
            answer: Tensor = self.answer[:, :events].clone()
            self.finished.record()
        return answer


class CudaRuntime:
    """Chunks from the host go through pinned memory, on streams of their own.

    While one lane's chunk is computed, the others' are read, copied in or copied out.
    """

    chunk_size = 2**20
    lanes = 4

    def __init__(self, model: Model, output: str, device: str) -> None:
        card = checked_device(device)
        self.device, self.output = str(card), output
        small = model.info.architecture == "default"
        self.batch_size, self.replay_size = (2**18, 4096) if small else (2**14, 512)
        folds = range(model.info.folds)
        self.networks = [load_network(model, fold).to(self.device) for fold in folds]
        self.replays = [
            _Replay(network, output, model.info, self.replay_size, card)
            for network in self.networks
        ]
        self.rows = len(self.replays[0].answer)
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

    def _to_device(self, array: Array) -> Tensor:
        if not isinstance(array, np.ndarray):
            return torch.utils.dlpack.from_dlpack(array).to(self.device)
        pinned = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), pin_memory=True)
        np.copyto(pinned.numpy(), array)  # torch's own copy would start its CPU threads
        return pinned.to(self.device, non_blocking=True)

    def upload(self, batch: Batch) -> Batch:
        if isinstance(batch.event, np.ndarray) and len(batch.counts) <= self.replay_size:
            return batch  # the host cleans so few events faster than it could launch the kernels
        event, jets, counts = map(self._to_device, (batch.event, batch.jets, batch.counts))
        numbers = None if batch.numbers is None else self._to_device(batch.numbers)
        return Batch(event, jets, counts, numbers)

    def run(self, fold: int, event: Array, jets: Array) -> Array:
        if isinstance(event, np.ndarray):
            return self.download(self.run(fold, self._to_device(event), self._to_device(jets)), np)
        if event.shape[1] <= self.replay_size:
            return self.replays[fold](event, jets)
        return self.networks[fold].answers(event, jets, (self.output,))[0]

    def download(self, values: Array, xp: Any) -> Array:
        if isinstance(values, np.ndarray):
            return values
        if xp is not np:
            return xp.from_dlpack(values)
        pinned = values.to("cpu", non_blocking=True)
        torch.cuda.current_stream().synchronize()
        return pinned.numpy()
