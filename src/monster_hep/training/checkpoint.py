"""Checkpoints, from which a killed run resumes to the same result."""

import hashlib
import json
from pathlib import Path

import safetensors
import safetensors.torch

from monster_hep.atomic import atomic_path, remove_partials
from monster_hep.errors import ModelFileError
from monster_hep.training.trainer import Trainer


class Checkpoint:
    """The file beside ``output`` that holds one trainer's state.

    Its name carries a digest of the data, first weights and settings, so that another run neither
    resumes from it nor overwrites it.
    """

    def __init__(self, trainer: Trainer, output: Path, settings: str) -> None:
        digest = hashlib.sha256(settings.encode())
        sides = (trainer.training, trainer.validation)
        data = [x for s in sides for x in (s.event, s.slots, s.truth, s.label, s.weight)]
        for tensor in (*data, *trainer.state().values()):
            digest.update(tensor.cpu().contiguous().numpy().data)
        self.trainer = trainer
        self.path = output.with_name(f"{output.name}.{digest.hexdigest()[:12]}.checkpoint")

    def resume(self) -> None:
        """Load the trainer's state, if it was saved before."""
        remove_partials(self.path)
        if not self.path.exists():
            return
        try:
            with safetensors.safe_open(self.path, "pt") as saved:
                for name, value in self.trainer.state().items():
                    value.copy_(saved.get_tensor(name))
                self.trainer.history = json.loads(saved.metadata()["history"])
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise ModelFileError(
                f"the checkpoint {self.path} is damaged ({error}): delete it to start again"
            ) from None

    def save(self) -> None:
        """Replace the file with the trainer's present state."""
        metadata = {"history": json.dumps(self.trainer.history)}
        with atomic_path(self.path) as partial:
            partial.write_bytes(safetensors.torch.save(self.trainer.state(), metadata))
