"""Turning paths, globs and coffea filesets into a list of files."""

import glob
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from monster_hep.errors import InputError
from monster_hep.io.plan import nearest


@dataclass(frozen=True)
class InputFile:
    """An absolute path or a URL, with the tree and dataset that a fileset gave it."""

    path: str
    tree: str | None = None
    dataset: str | None = None
    metadata: Mapping[str, float] = field(default_factory=dict, compare=False)

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        # A URL's query may hold an access token, which must reach no log or output.
        return self.path.partition("?")[0] if "://" in self.path else self.path


Input: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
Inputs: TypeAlias = Input | Iterable[Input]


def resolve_inputs(inputs: Inputs) -> list[InputFile]:
    """The files in the order given, and each glob's in the order of their names.

    Args:
        inputs: A path, URL, glob, coffea fileset or JSON file of a fileset, or a list of them.
    """
    items: Any = [inputs] if isinstance(inputs, str | os.PathLike | Mapping) else inputs
    files: list[InputFile] = []
    for item in items:
        if isinstance(item, InputFile):
            files.append(item)
        elif isinstance(item, Mapping):
            files += _fileset(item)
        else:
            for path in _expand(os.fspath(item)):
                is_fileset = path.lower().endswith(".json")
                files += _fileset(_read_json(path)) if is_fileset else [InputFile(path)]
    if not files:
        raise InputError("no input files were given")
    return files


def _expand(pattern: str) -> list[str]:
    if "://" in pattern:
        return [pattern]
    path = Path(pattern).expanduser().absolute()
    if path.is_dir():
        raise InputError(
            f"{pattern} is a folder: name its files, as in '{Path(pattern, '*.root')}'"
        )
    if path.exists():
        return [str(path)]
    # Only the pattern is a glob: the working directory's own name may hold brackets.
    matches = glob.glob(str(Path(pattern).expanduser()), recursive=True)  # noqa: PTH207
    if not matches:
        neighbours = [each.name for each in path.parent.glob("*.*")]
        raise InputError(f"no file {pattern}; the nearest are {nearest(path.name, neighbours)}")
    return [str(Path(match).absolute()) for match in sorted(matches)]


def _read_json(path: str) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not a fileset in JSON: {error}") from error


def _fileset(fileset: Any) -> Iterator[InputFile]:
    try:
        for dataset, entry in fileset.items():
            spec = entry if isinstance(entry, Mapping) else {"files": entry}
            files = [spec["files"]] if isinstance(spec["files"], str) else spec["files"]
            metadata = (spec.get("metadata") or {}).items()
            numbers = {key: x for key, x in metadata if isinstance(x, int | float)}
            for name in files:
                tree = files[name] if isinstance(files, Mapping) else None
                if isinstance(tree, Mapping):
                    tree = tree["object_path"]
                for path in _expand(os.fspath(name)):
                    yield InputFile(path, tree or spec.get("treename"), dataset, numbers)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            'a fileset is {"dataset": [path, ...]} or {"dataset": {"files": {path: tree, ...}}}'
        ) from error
