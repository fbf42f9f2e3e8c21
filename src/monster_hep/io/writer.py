"""Writing flat columns to a TTree or a Parquet file that appears whole or not at all."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

import uproot
from pydantic import BeforeValidator

from monster_hep.arrays import Array
from monster_hep.atomic import atomic_path
from monster_hep.errors import InputError
from monster_hep.io.sources import PARQUET_SUFFIXES

FileFormat = Annotated[Literal["root", "parquet"], BeforeValidator(str.lower)]
OUTPUT_SUFFIXES = (".root", *PARQUET_SUFFIXES)
TREE = "Events"
_METADATA_KEY = "monster_hep"


class Writer(Protocol):
    """Takes the rows of one output file."""

    def write(self, columns: Mapping[str, Array], tree: str = TREE) -> None:
        """Append rows. The first that a tree gets fix its columns."""


@contextmanager
def open_writer(path: str | os.PathLike[str], metadata: Mapping[str, Any]) -> Iterator[Writer]:
    """Write a TTree ``Events`` or a Parquet file, by the suffix of ``path``.

    Args:
        path: Appears, or is replaced, only once the block ends without error.
        metadata: Stored as JSON under the key ``monster_hep`` when the block ends. It should
            hold the reconstructor's ``fingerprint``.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in OUTPUT_SUFFIXES:
        raise InputError(f"the output {path} must end in .root or .parquet")
    with atomic_path(path) as partial, ExitStack() as stack:
        file = (_RootWriter if suffix == ".root" else _ParquetWriter)(partial, stack)
        yield (writer := _Checked(file))
        further = sorted(writer.finish() - {TREE})
        file.describe(json.dumps({**metadata, **({"varied_trees": further} if further else {})}))


def read_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The fingerprint and settings stored in an output file; empty for any other data file.

    Examples:
        >>> import monster_hep as mh
        >>> _ = mh.apply(mh.sample_path(), "neutrinos.root")
        >>> read_metadata("neutrinos.root")["counts"]
        {'ok': 2000}
    """
    if Path(path).suffix.lower() in PARQUET_SUFFIXES:
        import pyarrow.parquet

        text = (pyarrow.parquet.read_metadata(path).metadata or {}).get(_METADATA_KEY.encode())
    else:
        with uproot.open({os.fspath(path): None}) as file:
            text = file.get(_METADATA_KEY)
    return dict(json.loads(text or "{}"))


def own_metadata(path: Path) -> dict[str, Any]:
    """The metadata of an output file to which nothing has been added since; else empty."""
    try:
        if path.suffix.lower() in PARQUET_SUFFIXES:
            return read_metadata(path)
        with uproot.open({os.fspath(path): None}) as file:
            metadata = dict(json.loads(file[_METADATA_KEY]))
            own = (TREE, _METADATA_KEY, *metadata.get("varied_trees", ()))
            return metadata if set(file.keys(recursive=False)) == {f"{x};1" for x in own} else {}
    except Exception:  # Absent, or damaged in any of the ways that the decoders report.
        return {}


class _Checked:
    """Holds each tree to one set of columns. An input without rows has no say in them."""

    def __init__(self, file: Writer) -> None:
        self._file, self._names = file, dict[str, set[str]]()
        self._empty: dict[str, Mapping[str, Array]] = {}

    def write(self, columns: Mapping[str, Array], tree: str = TREE) -> None:
        if not len(next(iter(columns.values()))):
            self._empty[tree] = max(self._empty.get(tree, {}), columns, key=len)
        elif odd := self._names.setdefault(tree, set(columns)) ^ columns.keys():
            raise InputError(
                f"the inputs differ in their variations, as in {min(odd)}, and cannot share one "
                "output file: write to a folder"
            )
        else:
            self._file.write(columns, tree)

    def finish(self) -> set[str]:
        for tree in self._empty.keys() - self._names.keys():
            self._file.write(self._empty[tree], tree)
        return self._empty.keys() | self._names.keys()


class _RootWriter:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        # Momenta hardly compress, and zlib would take longer than the network does.
        stream = stack.enter_context(path.open("w+b"))
        self._file = stack.enter_context(uproot.recreate(stream, compression=uproot.LZ4(1)))
        self._trees: dict[str, Any] = {}

    def write(self, columns: Mapping[str, Array], tree: str = TREE) -> None:
        if tree not in self._trees:
            types = {name: values.dtype for name, values in columns.items()}
            # Each time its baskets run out, uproot takes time by the square of the columns.
            baskets = 100 if len(types) > 100 else 10
            self._trees[tree] = self._file.mktree(tree, types, initial_basket_capacity=baskets)
        if len(next(iter(columns.values()))):
            self._trees[tree].extend(dict(columns))

    def describe(self, text: str) -> None:
        self._file[_METADATA_KEY] = text


class _ParquetWriter:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path, self._stack = path, stack
        self._file: Any = None

    def write(self, columns: Mapping[str, Array], tree: str = TREE) -> None:
        import pyarrow.parquet

        if tree != TREE:
            raise InputError("variations in trees of their own need a ROOT file as the output")
        schema = pyarrow.schema(
            pyarrow.field(name, pyarrow.from_numpy_dtype(values.dtype), nullable=False)
            for name, values in columns.items()
        )
        if self._file is None:
            writer = pyarrow.parquet.ParquetWriter(self._path, schema, use_dictionary=False)
            self._file = self._stack.enter_context(writer)
        # Even without rows: awkward cannot open a file that has no row group.
        self._file.write_table(pyarrow.table(dict(columns), schema))

    def describe(self, text: str) -> None:
        self._file.add_key_value_metadata({_METADATA_KEY: text})
