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
_METADATA_KEY = "monster_hep"


class Writer(Protocol):
    """Takes the rows of one output file."""

    def write(self, columns: Mapping[str, Array]) -> None:
        """Append rows. The first call, which may hold none, fixes the columns."""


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
        writer = (_RootWriter if suffix == ".root" else _ParquetWriter)(partial, stack)
        yield writer
        writer.describe(json.dumps(metadata))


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
            is_ours = sorted(file.keys()) == ["Events;1", f"{_METADATA_KEY};1"]
            return dict(json.loads(file[_METADATA_KEY])) if is_ours else {}
    except Exception:  # Absent, or damaged in any of the ways that the decoders report.
        return {}


class _RootWriter:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        # Momenta hardly compress, and zlib would take longer than the network does.
        stream = stack.enter_context(path.open("w+b"))
        self._file = stack.enter_context(uproot.recreate(stream, compression=uproot.LZ4(1)))
        self._tree: Any = None

    def write(self, columns: Mapping[str, Array]) -> None:
        if self._tree is None:
            types = {name: values.dtype for name, values in columns.items()}
            self._tree = self._file.mktree("Events", types)
        if len(next(iter(columns.values()))):
            self._tree.extend(dict(columns))

    def describe(self, text: str) -> None:
        self._file[_METADATA_KEY] = text


class _ParquetWriter:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path, self._stack = path, stack
        self._file: Any = None

    def write(self, columns: Mapping[str, Array]) -> None:
        import pyarrow.parquet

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
