"""Which inputs go to which output, so that a folder holds each event once, made one way."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from monster_hep.atomic import destination, partial_path
from monster_hep.errors import InputError
from monster_hep.io.identity import Identity, digest, place_of
from monster_hep.io.inputs import InputFile
from monster_hep.io.writer import OUTPUT_SUFFIXES, own_metadata

Known = Mapping[InputFile, Identity]
Span = tuple[int, int | None]
_FIX = "delete it, or choose another folder"


@dataclass
class Output:
    """One output file.

    Attributes:
        metadata: What it will say of itself, as far as that is known before it is made.
        earlier: What an earlier run wrote for the same input, and where.
    """

    path: Path
    files: list[InputFile]
    metadata: dict[str, Any]
    earlier: tuple[Path, dict[str, Any]] | None = None

    @property
    def kept(self) -> dict[str, Any]:
        """The earlier output's metadata, if that is the output which this run would make."""
        found = self.earlier[1] if self.earlier else {}
        return found if found.get("identity") == self.metadata["identity"] else {}


@dataclass
class Outputs:
    """A run's outputs, and the earlier ones in the same set that it leaves alone."""

    planned: list[Output]
    others: list[dict[str, Any]] = field(default_factory=list)

    def move_kept(self) -> None:
        """Have kept outputs follow their renamed inputs, which may have exchanged names."""
        moving = [x for x in self.planned if x.earlier and x.kept and x.earlier[0] != x.path]
        hidden = [x.earlier[0].rename(partial_path(x.earlier[0])) for x in moving if x.earlier]
        if moving:
            self.remove_stale()
        for path, output in zip(hidden, moving, strict=True):
            output.path.parent.mkdir(parents=True, exist_ok=True)
            path.rename(output.path)

    def remove_stale(self, written: Path | None = None) -> None:
        """Delete the outputs that are being remade, so that a run that stops mixes nothing."""
        for output in self.planned:
            if output.earlier and not output.kept:
                if output.earlier[0] != written:
                    output.earlier[0].unlink(missing_ok=True)
                output.earlier = None


def is_folder(output: str | os.PathLike[str], file_format: str | None) -> bool:
    """Whether an output is a folder for a file per input, or else one file for all."""
    path = Path(output).expanduser()
    if path.is_dir() or not path.suffix or os.fspath(output).endswith(("/", os.sep)):
        return True
    if path.suffix.lower() not in OUTPUT_SUFFIXES:
        raise InputError(f"the output {output} must end in .root, .parquet or, for a folder, /")
    if file_format and path.suffix.lower() != f".{file_format}":
        raise InputError(f"the output {output} is not {file_format}: leave the format out")
    return False


def _described(
    path: Path, files: list[InputFile], known: Known, about: Mapping[str, Any]
) -> Output:
    states = [(known[file], file.tree, file.steps) for file in files]
    metadata = {
        **about,
        "inputs": [Path(str(file)).name for file in files],
        "uuids": [known[file].uuid for file in files],
        "entries": [(span.start, span.stop) for span in files[0].spans(*about["entries"])],
        "paths": place_of(files[0]),
        "identity": digest([about["settings"], states]),
    }
    return Output(path, files, metadata)


def _check_target(path: Path, known: Known) -> dict[str, Any]:
    if path.exists() and any(not file.is_remote and path.samefile(file) for file in known):
        raise InputError(f"the output {path} is one of the inputs: choose another")
    return own_metadata(destination(path, "a file of results", own_metadata))


def one_for_all(path: Path, known: Known, about: Mapping[str, Any]) -> Outputs:
    """All the inputs to one file."""
    output = _described(path, list(known), known, about)
    output.earlier = (path, found) if (found := _check_target(path, known)) else None
    return Outputs([output])


def one_each(folder: Path, suffix: str, known: Known, about: Mapping[str, Any]) -> Outputs:
    """Each input to a file of its own name, or refuse if the folder would not be one set."""
    paths = (path for path in folder.rglob("[!.]*") if path.suffix in OUTPUT_SUFFIXES)
    found = {path: own_metadata(path) for path in sorted(paths) if path.is_file()}
    # A file that the user named is no part of the set, but may not repeat its events.
    named = {path: x for path, x in found.items() if "settings" in x and "dataset" not in x}
    found = {path: x for path, x in found.items() if x and path not in named}
    planned = [
        _described(path, [file], known, {**about, "dataset": file.dataset})
        for file, path in _mirrored(folder, suffix, known).items()
    ]
    for key in ("uuids", "paths"):  # the same input wherever it is; else a new one in its place
        unclaimed = {(str(x.get(key)), x.get("dataset", ...)): path for path, x in found.items()}
        for output in planned:
            keys = [
                (str(output.metadata[key]), name) for name in (output.files[0].dataset, None, ...)
            ]
            path = next((unclaimed[each] for each in keys if each in unclaimed), None)
            if output.earlier is None and path in found:
                output.earlier = path, found.pop(path)
                if path.name == output.path.name and output.earlier[1].get("dataset") == keys[0][1]:
                    output.path = path  # other inputs change how much of its path is mirrored
    _refuse_clashes(planned, found, known)
    datasets = {file.dataset for file in known}
    uuids = {identity.uuid for identity in known.values()}
    others = []
    for path, metadata in (found | named).items():
        if uuids.intersection(metadata.get("uuids", ())):
            raise InputError(
                f"{path} already holds one of these inputs, from an earlier run: {_FIX}"
            )
        if path in found and (None in datasets or metadata.get("dataset") in (None, *datasets)):
            if metadata.get("settings") != about["settings"]:
                raise InputError(
                    f"{path} is from an earlier run with another tree, selection, model or "
                    f"release, and this run would not remake it: give its input too, {_FIX}"
                )
            others.append(metadata)
    return Outputs(planned, others)


def _refuse_clashes(planned: list[Output], unclaimed: Mapping[Path, Any], known: Known) -> None:
    taken: dict[Path, InputFile] = {}
    claimed = {output.earlier[0] for output in planned if output.earlier}
    for output in planned:
        path, (file,) = output.path, output.files
        if (other := taken.setdefault(path, file)) is not file:
            raise InputError(f"{other} and {file} would both be written to {path}")
        if path not in claimed and (_check_target(path, known) or path in unclaimed):
            raise InputError(f"{path} was made from another file of that name: {_FIX}")
        earlier, before = output.earlier or (path, {})
        if before.get("trees", output.metadata["trees"]) != output.metadata["trees"]:
            raise InputError(f"{earlier} was made from another tree of {file}: {_FIX}")
        if not all(_is_within(x, output.metadata["entries"]) for x in before.get("entries", ())):
            raise InputError(f"{earlier} holds other entries of {file}, which would go: {_FIX}")


def _is_within(span: Span, spans: list[Span]) -> bool:
    start, stop = span[0], math.inf if span[1] is None else span[1]
    return start == stop or any(a <= start and (b is None or stop <= b) for a, b in spans)


def _mirrored(folder: Path, suffix: str, known: Known) -> dict[InputFile, Path]:
    """Mirror each dataset's folders, since grid jobs give many files the same name."""
    places = {x: PurePath(os.path.normpath(os.sep + str(x).lstrip(os.sep))) for x in known}
    paths: dict[InputFile, Path] = {}
    for dataset in {file.dataset for file in known}:
        members = {file: place for file, place in places.items() if file.dataset == dataset}
        common = os.path.commonpath([place.parent for place in members.values()])
        # A dataset's name may be a path, as CMS's are; it must stay inside the folder.
        base = folder.joinpath(*(part for part in (dataset or "").split("/") if part != ".."))
        paths |= {
            x: base / place.relative_to(common).with_suffix(suffix) for x, place in members.items()
        }
    return {file: paths[file] for file in known}
