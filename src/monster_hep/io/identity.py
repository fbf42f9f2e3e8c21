"""Knowing an input by what it is, whatever it is called and however it is reached."""

import hashlib
import io
import json
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import fsspec
import uproot

from monster_hep.errors import InputError
from monster_hep.io.inputs import InputFile, joined_steps
from monster_hep.io.options import ReadOptions
from monster_hep.io.reader import naming, open_with_layout, reading

_SAMPLED_BYTES = 2**16


def digest(description: Any) -> str:
    """A short hash that stands for paths and settings without revealing them."""
    text = json.dumps(description, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def place_of(file: InputFile) -> str:
    """A digest of where a file is, with links followed."""
    return digest([str(file) if file.is_remote else Path(file).resolve()])


@dataclass(frozen=True)
class Identity:
    """Which file it is, as ROOT's UUID or else a digest of its two ends, and in which state."""

    uuid: str
    size: int
    modified: str


def identify(file: InputFile) -> Identity:
    """Look at a file's header."""

    def look() -> Identity:
        system, path = fsspec.url_to_fs(file.path)
        info = system.info(path)
        size, found = int(info["size"] or 0), None
        head = system.cat_file(path, 0, min(size, _SAMPLED_BYTES))
        if head.startswith(b"root"):
            found = uproot.ReadOnlyFile(io.BytesIO(head)).uuid
        if not (found and found.int):  # ROOT's reproducible files have a UUID of zeros
            tail = system.cat_file(path, max(size - _SAMPLED_BYTES, 0), size)
            found = uuid.UUID(bytes=hashlib.sha256(b"%d" % size + head + tail).digest()[:16])
        modified = [info.get(key) for key in ("mtime", "ETag", "LastModified")]
        return Identity(str(found), size, digest(modified))

    with naming(file):
        return reading(file, look)


def refuse_replaced(file: InputFile, identity: Identity) -> None:
    """Raise if a file is no longer what it was when the run began."""
    if identify(file) != identity:
        raise InputError(f"{file}: it was replaced or changed during the run: run again")


def distinct(
    files: Iterable[InputFile],
    options: ReadOptions,
    *,
    per_dataset: bool,
    failures: list[InputError] | None = None,
) -> dict[InputFile, Identity]:
    """Each tree once, under its first name. Unreadable files go to ``failures``, if given."""
    groups: dict[tuple[str | None, str], list[tuple[InputFile, Identity]]] = {}
    order = []
    for file in files:
        try:
            identity = identify(file)
            group = groups.setdefault((file.dataset if per_dataset else None, identity.uuid), [])
            if group and group[0][1].size != identity.size:
                raise InputError(f"{file} is {group[0][0]} in another state: leave one of them out")
            same = [n for n, (x, _) in enumerate(group) if _same_tree(x, file, options)]
        except InputError as error:
            if failures is None:
                raise
            failures.append(error)
            continue
        if not same:
            order.append((group, len(group)))
            group.append((file, identity))
            continue
        first, identity = group[same[0]]
        whole = first.steps is None or file.steps is None
        steps = None if whole else joined_steps((*(first.steps or ()), *(file.steps or ())))
        group[same[0]] = replace(first, steps=steps), identity
    return dict(group[place] for group, place in order)


def _same_tree(first: InputFile, second: InputFile, options: ReadOptions) -> bool:
    def tree_of(file: InputFile) -> str | None:
        with open_with_layout(file, options) as (source, _):
            return source.tree

    return first.tree == second.tree or tree_of(first) == tree_of(second)
