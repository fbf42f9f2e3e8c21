"""Which inputs go to which output, and whether an output that is already there may stay or go."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

from monster_hep.errors import InputError
from monster_hep.io.inputs import InputFile
from monster_hep.io.writer import OUTPUT_SUFFIXES, read_metadata


def assign_outputs(
    files: Sequence[InputFile], output: str | os.PathLike[str], file_format: str | None
) -> dict[Path, list[InputFile]]:
    """All inputs to one file or, if ``output`` is a folder, each to a file of its own name."""
    path = Path(output).expanduser()
    suffix = f".{file_format or 'root'}"
    if path.is_dir() or not path.suffix or os.fspath(output).endswith(("/", os.sep)):
        outputs = _one_each(files, path, suffix)
    elif path.suffix.lower() not in OUTPUT_SUFFIXES:
        raise InputError(f"the output {output} must end in .root, .parquet or, for a folder, /")
    elif file_format and path.suffix.lower() != suffix:
        raise InputError(f"the output {output} is not {file_format}: leave the format out")
    else:
        outputs = {path: list(files)}
    inputs = {_inode(Path(file.path)) for file in files if Path(file.path).exists()}
    for path in outputs:
        if path.exists() and _inode(path) in inputs:
            raise InputError(f"the output {path} is one of the inputs: choose another")
    return outputs


def earlier_metadata(path: Path, paths: str | None) -> dict[str, Any]:
    """What an output that is already there says of itself. Another's data is never replaced.

    Where we chose its name, ``paths`` is the digest of the input that it must have come from.
    """
    try:
        metadata = read_metadata(path)
    except Exception:  # Absent, or damaged in any of the ways that the decoders report.
        return {}
    if not metadata:
        raise InputError(
            f"{path} was not written by monster-hep: delete it or choose another output"
        )
    if paths is not None and metadata.get("paths") != paths:
        raise InputError(
            f"{path} was made from another file of that name: delete it or choose another folder"
        )
    return metadata


def digest(description: Any) -> str:
    """A short hash that stands for paths and settings without revealing them."""
    text = json.dumps(description, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _one_each(files: Sequence[InputFile], folder: Path, suffix: str) -> dict[Path, list[InputFile]]:
    """Mirror each dataset's folders, since grid jobs give many files the same name."""
    datasets: dict[str, list[InputFile]] = {}
    for file in files:
        datasets.setdefault(file.dataset or "", []).append(file)
    outputs: dict[Path, list[InputFile]] = {}
    for dataset, members in datasets.items():
        places = [PurePath(os.path.normpath(os.sep + str(file).lstrip(os.sep))) for file in members]
        common = os.path.commonpath([place.parent for place in places])
        # A dataset's name may be a path, as CMS's are; it must stay inside the folder.
        base = folder.joinpath(*(part for part in dataset.split("/") if part != ".."))
        for file, place in zip(members, places, strict=True):
            path = base / place.relative_to(common).with_suffix(suffix)
            if path in outputs:
                raise InputError(f"{outputs[path][0]} and {file} would both be written to {path}")
            outputs[path] = [file]
    return outputs


def _inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
