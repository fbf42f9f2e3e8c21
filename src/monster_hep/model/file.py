"""The model file: one safetensors file with settings, weights, ONNX graphs and a checksum."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import safetensors.numpy

from monster_hep.arrays import Array
from monster_hep.atomic import atomic_path
from monster_hep.errors import ModelFileError
from monster_hep.model.info import ModelInfo
from monster_hep.model.migration import from_format_1

FORMAT_VERSION = 2
MAX_FILE_BYTES = 128 * 2**20
SHIPPED = ("default", "paper", "lepton_jets", "dilepton")


@dataclass(frozen=True)
class Model:
    """A checked model file in memory. Two are equal if their fingerprints are."""

    fingerprint: str
    info: ModelInfo = field(compare=False)
    content: bytes = field(compare=False, repr=False)

    def graph(self, fold: int) -> bytes:
        """Return a fold's ONNX graph."""
        return safetensors.numpy.load(self.content)[f"graph/{fold}"].tobytes()

    def weights(self, fold: int) -> dict[str, Array]:
        """Return a fold's torch state, as NumPy arrays."""
        return self.tensors(f"weights/{fold}/")

    def tensors(self, prefix: str) -> dict[str, Array]:
        """Return the entries whose names start alike, by the rest of their names."""
        stored = safetensors.numpy.load(self.content).items()
        return {name.removeprefix(prefix): x for name, x in stored if name.startswith(prefix)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file, whole or not at all."""
        with atomic_path(path) as partial:
            partial.write_bytes(self.content)


def _checksum(tensors: Mapping[str, Array]) -> bytes:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(f"{name}:{tensors[name].dtype}:{tensors[name].shape}".encode())
        digest.update(tensors[name].tobytes())
    return digest.digest()


def pack(
    info: ModelInfo,
    weights: Sequence[Mapping[str, Array]],
    graphs: Sequence[bytes],
    further: Mapping[str, Array],
) -> Model:
    """Assemble a model from each fold's weights and graph."""
    settings = {"format_version": FORMAT_VERSION, **asdict(info)}
    tensors = {"info": np.frombuffer(json.dumps(settings).encode(), np.uint8)}
    tensors |= further
    for fold, (state, graph) in enumerate(zip(weights, graphs, strict=True)):
        tensors[f"graph/{fold}"] = np.frombuffer(graph, np.uint8)
        tensors |= {f"weights/{fold}/{name}": values for name, values in state.items()}
    tensors["checksum"] = np.frombuffer(_checksum(tensors), np.uint8)
    return _unpack(safetensors.numpy.save(tensors), "the new model")


def _unpack(content: bytes, name: str) -> Model:
    if len(content) > MAX_FILE_BYTES:
        raise ModelFileError(f"{name} is larger than a model may be, {MAX_FILE_BYTES >> 20} MiB")
    try:
        tensors = safetensors.numpy.load(content)
        settings = json.loads(tensors["info"].tobytes())
        if (version := settings.pop("format_version")) > FORMAT_VERSION:
            raise ModelFileError(
                f"{name} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}: upgrade monster_hep"
            )
        checksum = tensors.pop("checksum").tobytes()
        if checksum != _checksum(tensors):
            raise ValueError("its checksum does not match")
        info = ModelInfo(**(from_format_1(settings) if version == 1 else settings))
        if any(f"graph/{fold}" not in tensors for fold in range(info.folds)):
            raise ValueError("a fold is missing")
    except ModelFileError:
        raise
    except Exception as error:  # foreign bytes can fail to parse in any number of ways
        raise ModelFileError(f"{name} is damaged or not a monster_hep model ({error})") from None
    return Model(checksum.hex()[:16], info, content)


def load(model: str | os.PathLike[str] | Model) -> Model:
    """Read a shipped model by name, or any by its path."""
    if isinstance(model, Model):
        return model
    path = (
        Path(__file__).parent / "shipped" / f"{model}.monster" if model in SHIPPED else Path(model)
    )
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(min(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES + 1))
    except OSError as error:
        reason = error.strerror
    else:
        return _unpack(content, str(model))
    # Raised out here so that no OSError is chained to it, for skipbadfiles to find.
    raise ModelFileError(
        f"cannot read the model {model} ({reason}): give a model file's path, or one of "
        + ", ".join(SHIPPED)
    )
