"""The training stage's output: one JSON file of figures, and one file of weights per group."""

import json
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from safetensors.torch import load_file, save_file
from torch import nn

from monster_hep.atomic import atomic_path
from monster_hep.errors import InputError

Record = dict[str, Any]
Module = TypeVar("Module", bound=nn.Module)


def best_checkpoint(record: Record) -> str:
    """Of a run's saved checkpoints, the one with the lowest P68 on all validation events."""
    return min(record["figures"], key=lambda name: record["figures"][name]["p68"])


class Results:
    """A folder of finished runs, by name. Threads may add to it at the same time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._index = folder / "runs.json"
        self._lock = threading.Lock()
        self.runs: dict[str, Record] = (
            json.loads(self._index.read_text("utf-8")) if self._index.exists() else {}
        )

    def add(self, record: Record, checkpoints: Mapping[str, nn.Module]) -> None:
        """Save a run's figures at once, with the weights of any networks given."""
        with self._lock:
            if checkpoints:
                path = self._weights(record)
                weights = load_file(path) if path.exists() else {}
                for checkpoint, network in checkpoints.items():
                    for key, tensor in network.state_dict().items():
                        weights[f"{record['name']}/{checkpoint}/{key}"] = tensor.cpu().contiguous()
                with atomic_path(path) as partial:
                    save_file(weights, partial)
            self.runs[record["name"]] = record
            with atomic_path(self._index) as partial:
                partial.write_text(json.dumps(self.runs), encoding="utf-8")

    def group(self, name: str) -> list[Record]:
        """The runs of one group, in order of their names."""
        runs = [run for _, run in sorted(self.runs.items()) if run["group"] == name]
        if not runs:
            raise InputError(f"{self.folder} holds no {name} run: run the train stage first")
        return runs

    def restore(self, network: Module, record: Record, checkpoint: str) -> Module:
        """Load a run's weights into a network, ready for inference."""
        weights, prefix = load_file(self._weights(record)), f"{record['name']}/{checkpoint}"
        network.load_state_dict({key: weights[f"{prefix}/{key}"] for key in network.state_dict()})
        return network.eval().requires_grad_(False)

    def _weights(self, record: Record) -> Path:
        return self.folder / f"{record['group']}.safetensors"
