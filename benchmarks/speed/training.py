"""Training speed of the two networks, each with its own recipe."""

from collections.abc import Iterator
from pathlib import Path

import torch

import monster_hep as mh
from benchmarks.speed.timing import Row, race
from monster_hep.analysis.streaming import iterate_events
from monster_hep.model.info import JetCuts
from monster_hep.nn.build import NETWORKS
from monster_hep.training import data
from monster_hep.training.trainer import Trainer


def training(source: Path, scale: float, scratch: Path, device: str = "cpu") -> Iterator[Row]:
    """Events per second through whole epochs, shuffling and variations included."""
    read = mh.ReadOptions(truth="GenNu", min_jets=4)
    works, counts = [], []
    for cls in (NETWORKS["default"], NETWORKS["paper"]):
        examples, *_ = data.collect(iterate_events(source, read), cls.SIGNATURE, JetCuts())
        counts.append(cls.RECIPE.batch_size * max(1, int((32 if device == "cpu" else 256) * scale)))
        events = examples.take(torch.arange(counts[-1]) % len(examples.weight))
        network = cls(cls.SHAPE(), cls.SIGNATURE)
        trainer = Trainer(network, events, events, cls.RECIPE, device=device)

        def epoch(trainer: Trainer = trainer) -> None:
            trainer.train_epoch()
            torch.get_device_module(device).synchronize()

        works.append(epoch)
    default, paper = (n / taken for n, taken in zip(counts, race(*works, rounds=3), strict=True))
    yield Row("training the default model", default, default / paper, "x the paper's")
