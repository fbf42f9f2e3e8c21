"""Turning paths, URLs, globs and coffea filesets into a list of files."""

import glob
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import fsspec

from monster_hep.errors import InputError
from monster_hep.io.names import nearest

_WITH_TREE = re.compile(r"(.*\.(?:root|h5|hdf5)(?:\.\d+)?(?:\?[^:]*)?):([^:?]+)", re.IGNORECASE)
_FILESET = re.compile(r"\.json(\.gz)?$", re.IGNORECASE)


@dataclass(frozen=True)
class InputFile:
    """An absolute path or a URL, with what its name or a fileset said of it.

    Attributes:
        steps: The ranges of entries to read, in order; None for all.
        metadata: The numbers among its dataset's metadata.
    """

    path: str
    tree: str | None = None
    dataset: str | None = None
    steps: tuple[tuple[int, int], ...] | None = None
    metadata: Mapping[str, float] = field(default_factory=dict, compare=False)

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        # A URL's query may hold an access token, which must reach no log or output.
        return self.path.partition("?")[0] if self.is_remote else self.path

    @property
    def is_remote(self) -> bool:
        """Whether it is a URL."""
        return "://" in self.path

    def spans(self, start: int = 0, stop: int | None = None) -> list[slice]:
        """Its steps, within a range of entries."""
        if self.steps is None:
            return [slice(start, stop)]
        spans = [(max(a, start), b if stop is None else min(b, stop)) for a, b in self.steps]
        return [slice(a, b) for a, b in spans if a < b] or [slice(0, 0)]


Input: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
Inputs: TypeAlias = Input | Iterable[Input]


def resolve_inputs(inputs: Inputs) -> list[InputFile]:
    """The files in the order given, and each glob's in the order of their names.

    Args:
        inputs: A path, URL or glob, perhaps with ``:TREE``; a coffea fileset, or a JSON file of
            one; or a list of them.
    """
    items: Any = [inputs] if isinstance(inputs, str | os.PathLike | Mapping) else inputs
    files: list[InputFile] = []
    for item in items:
        if isinstance(item, InputFile):
            files.append(item)
        elif isinstance(item, Mapping):
            files += _fileset(item)
        else:
            for file in _expand(os.fspath(item)):
                files += _fileset(_read_json(file)) if _FILESET.search(str(file)) else [file]
    if not files:
        raise InputError("no input files were given")
    return files


def joined_steps(steps: Iterable[Iterable[int]]) -> tuple[tuple[int, int], ...]:
    """Ranges in order, with those that touch or overlap made one."""
    joined: list[tuple[int, int]] = []
    for start, stop in sorted(map(tuple, steps)):
        if joined and start <= joined[-1][1]:
            start, stop = joined[-1][0], max(stop, joined.pop()[1])
        joined.append((int(start), int(stop)))
    return tuple(joined)


def _expand(name: str) -> list[InputFile]:
    split = None if Path(name).exists() else _WITH_TREE.fullmatch(name)
    pattern, tree = split.groups() if split else (name, None)
    return [InputFile(path, tree) for path in (_urls if "://" in pattern else _paths)(pattern)]


def _urls(pattern: str) -> list[str]:
    location, mark, query = pattern.partition("?")
    if "*" not in location:
        return [pattern]
    system, path = fsspec.url_to_fs(location)
    host = location[: location.rfind(path.lstrip("/"))]  # some file systems strip it from a match
    matches = [x if "://" in x else host + x.lstrip("/") for x in sorted(system.glob(path))]
    if not matches:
        raise InputError(f"no file {location}")
    return [match + mark + query for match in matches]


def _paths(pattern: str) -> list[str]:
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


def _read_json(file: InputFile) -> Any:
    try:
        with fsspec.open(file.path, compression="infer", expand=False) as stream:
            return json.load(stream)
    except (ValueError, OSError, EOFError) as error:
        raise InputError(f"{file} is not a fileset in JSON: {error}") from error


def _plain(spec: Any) -> Any:
    """coffea's spec objects are pydantic models."""
    return spec.model_dump() if hasattr(spec, "model_dump") else spec


def _fileset(fileset: Any) -> Iterator[InputFile]:
    try:
        for dataset, entry in fileset.items():
            spec = _plain(entry) if isinstance(_plain(entry), Mapping) else {"files": entry}
            files = [spec["files"]] if isinstance(spec["files"], str) else spec["files"]
            metadata = (spec.get("metadata") or {}).items()
            numbers = {key: x for key, x in metadata if isinstance(x, int | float)}
            for name in files:
                about = _plain(files[name]) if isinstance(files, Mapping) else None
                about = about if isinstance(about, Mapping) else {"object_path": about}
                steps = about.get("steps")
                if steps and isinstance(steps[0], int):  # uproot also takes the steps' edges
                    steps = [(steps[0], steps[-1])]
                for file in _expand(os.fspath(name)):
                    tree = about.get("object_path") or file.tree or spec.get("treename")
                    ranges = None if steps is None else joined_steps(steps)
                    yield InputFile(file.path, tree, str(dataset), ranges, numbers)
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            'a fileset is {"dataset": [path, ...]} or {"dataset": {"files": {path: tree, ...}}}'
        ) from error
