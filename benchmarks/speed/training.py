"""Training speed of the two networks, each with its own recipe."""

from collections.abc import Iterator
from pathlib import Path

import torch

import monster_hep as mh
from benchmarks.speed.timing import Row, race
from monster_hep.architectures import ARCHITECTURES
from monster_hep.cleaning import JetCuts
from monster_hep.io.reader import iterate_objects
from monster_hep.modelfile import ModelInfo
from monster_hep.nn.build import new_network
from monster_hep.training import data, recipe
from monster_hep.training.trainer import Trainer


def training(source: Path, scale: float, scratch: Path, device: str = "cpu") -> Iterator[Row]:
    """Events per second through whole epochs, shuffling and variations included."""
    read = mh.ReadOptions(truth="GenNu", min_jets=4)
    examples, *_ = data.collect(iterate_objects(source, read), JetCuts())
    works, counts = [], []
    for name, steps in (("default", recipe.DEFAULT), ("paper", recipe.PAPER)):
        counts.append(steps.batch_size * max(1, int((32 if device == "cpu" else 256) * scale)))
        events = examples.select(torch.arange(counts[-1]) % len(examples.weight))
        network = new_network(ModelInfo(ARCHITECTURES[name]()))
        trainer = Trainer(network, events, events, steps, device=device)

        def epoch(trainer: Trainer = trainer) -> None:
            trainer.train_epoch()
            torch.get_device_module(device).synchronize()

        works.append(epoch)
    default, paper = (n / taken for n, taken in zip(counts, race(*works), strict=True))
    yield Row("training the default model", default, default / paper, "x the paper's", ">= 8")
