"""ROOT, Parquet and HDF5 files behind one interface. A nested field is named ``outer_inner``."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import accumulate
from pathlib import PurePath
from typing import Any, Protocol

import awkward as ak
import fsspec
import uproot

from monster_hep.errors import InputError
from monster_hep.io.layout import BUILT_IN, load_layout

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_HDF5_SUFFIXES = (".h5", ".hdf5")
_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
_PARQUET_BATCH = 100_000
_VECTOR_CLASS = re.compile(r"\b(TLorentzVector|TVector[23]|ROOT::Math::\w*Vector\w*)\b")
_DIRECTLY = {"handler": uproot.MultithreadedFileSource, "use_threads": False}
"""By default uproot hands each basket to another thread, which adds a third to a local read."""

Arrays = dict[str, ak.Array]


class Source(Protocol):
    """An open table of events."""

    tree: str | None
    entries: int
    branches: Mapping[str, Any]
    trees: Sequence[str]
    """All those of its file, if that is a ROOT file."""

    def sibling(self, tree: str) -> "Source":
        """Another of them."""

    def boundaries(self, names: Sequence[str]) -> Sequence[int]:
        """The entries, in order, at which reading these branches can start without waste."""

    def read(self, names: Sequence[str], start: int, stop: int) -> Iterator[Arrays]:
        """The branches over a range of entries, in one piece or more."""


def open_source(path: str, tree: str | None, stack: ExitStack) -> Source:
    """Open a file by its suffix, until ``stack`` closes."""
    is_remote = "://" in path
    suffix = PurePath(path.partition("?")[0] if is_remote else path).suffix.lower()
    if suffix not in (*PARQUET_SUFFIXES, *_HDF5_SUFFIXES):
        return _Root(_root_directory(path, stack, {} if is_remote else _DIRECTLY), tree)
    opened = stack.enter_context(fsspec.open(path, expand=False)) if is_remote else path
    return _Parquet(opened, stack) if suffix in PARQUET_SUFFIXES else _Hdf5(opened, tree, stack)


def _choose_tree(wanted: str | None, found: Collection[str]) -> str:
    if wanted is None:
        usual = {load_layout(name).tree for name in BUILT_IN} if len(found) > 1 else set()
        if len(candidates := [name for name in found if name in usual] or list(found)) == 1:
            return candidates[0]
    elif wanted.strip("/") in found:
        return wanted.strip("/")
    problem = "choose a tree" if wanted is None else f"no tree {wanted!r}: choose one"
    raise InputError(f"{problem} with --tree, from: {', '.join(found) or 'none in this file'}")


def _root_directory(path: str, stack: ExitStack, options: Mapping[str, Any]) -> Any:
    # A dict keeps uproot from splitting the path at a colon; a cache would only hold memory.
    directory = stack.enter_context(uproot.open({path: None}, array_cache=None, **options))
    if (size := directory.file.source.num_bytes) < directory.file.fEND:
        raise InputError(f"truncated at {size} of {directory.file.fEND} bytes: copy it again")
    return directory


class _Root:
    def __init__(self, directory: Any, tree: str | None) -> None:
        self._directory, classes = directory, directory.classnames(cycle=False)
        self.trees: Sequence[str] = [k for k, kind in classes.items() if kind in _TREE_CLASSES]
        self.tree: str | None = _choose_tree(tree, self.trees)
        self._events = directory[self.tree]
        self._is_rntuple = classes[self.tree] == "ROOT::RNTuple"
        self.entries: int = self._events.num_entries
        self.branches: Mapping[str, Any]
        if self._is_rntuple:
            keys = [key for key in self._events.keys() if not key.startswith("_")]  # noqa: SIM118
            self.branches = {key.replace(".", "_"): (key, ()) for key in keys}
        else:
            self.branches = _root_branches(self._events)

    def sibling(self, tree: str) -> Source:
        return _Root(self._directory, tree)

    def boundaries(self, names: Sequence[str]) -> Sequence[int]:
        if self._is_rntuple:
            return [cluster.num_first_entry for cluster in self._events.cluster_summaries]
        return list(max((self.branches[name][0].entry_offsets for name in names), key=len))

    def read(self, names: Sequence[str], start: int, stop: int) -> Iterator[Arrays]:
        arrays, read = {}, {}
        for name in names:
            branch, member = self.branches[name]
            if id(branch) not in read:
                holder = self._events[branch] if self._is_rntuple else branch
                read[id(branch)] = holder.array(entry_start=start, entry_stop=stop)
            arrays[name] = read[id(branch)][member] if member else read[id(branch)]
        yield arrays


def _root_branches(tree: Any) -> dict[str, tuple[Any, tuple[str, ...]]]:
    """By name, each branch and the member of it that is meant.

    A branch whose own name is not unique goes by its parents' too, as ``met_p4.fCoordinates.fPt``.
    """
    items = tree.items(full_paths=True)
    uses = Counter(branch.name for _, branch in items)
    found: dict[str, tuple[Any, tuple[str, ...]]] = {}
    for path, branch in items:
        name = branch.name
        if "/" in path:
            found[path] = branch, ()
            top = path.partition("/")[0].rstrip(".")
            if not name.startswith(top):
                found[f"{top}.{name}"] = branch, ()
        if uses[name] == 1 or "/" not in path:
            found[name] = branch, ()
        kind = branch.member("fClassName", none_if_missing=True) or ""
        if _VECTOR_CLASS.search(kind) and not branch.branches:
            for member in branch.interpretation.awkward_form(tree.file).columns():
                found[f"{name}.{member}"] = branch, tuple(member.split("."))
    return found


class _Alone:
    trees: Sequence[str] = ()

    def sibling(self, tree: str) -> Source:
        raise KeyError(tree)


class _Parquet(_Alone):
    def __init__(self, path: Any, stack: ExitStack) -> None:
        import pyarrow.parquet

        self._file = stack.enter_context(pyarrow.parquet.ParquetFile(path))
        metadata = self._file.metadata
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        self._starts = [0, *accumulate(sizes)]
        self.tree: str | None = None
        self.entries: int = metadata.num_rows
        self.branches: Mapping[str, Any] = {
            "_".join(leaf): leaf
            for field in self._file.schema_arrow
            for leaf in _arrow_leaves(field.type, (field.name,))
        }

    def boundaries(self, names: Sequence[str]) -> Sequence[int]:
        return self._starts

    def read(self, names: Sequence[str], start: int, stop: int) -> Iterator[Arrays]:
        paths = {name: self.branches[name] for name in names}
        columns = list(dict.fromkeys(path[0] for path in paths.values()))
        for batch in self._batches(columns, start, stop):
            arrays = {column: ak.from_arrow(batch.column(column)) for column in columns}
            yield {name: arrays[path[0]][path[1:]] for name, path in paths.items()}

    def _batches(self, columns: list[str], start: int, stop: int) -> Iterator[Any]:
        if start == stop:
            yield self._file.schema_arrow.empty_table()
            return
        starts = self._starts
        groups = [i for i in range(len(starts) - 1) if starts[i] < stop and starts[i + 1] > start]
        position = starts[groups[0]]
        for batch in self._file.iter_batches(_PARQUET_BATCH, groups, columns, use_threads=False):
            if position + len(batch) > start:
                yield batch[max(start - position, 0) : stop - position]
            position += len(batch)
            if position >= stop:
                return


def _arrow_leaves(kind: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    import pyarrow

    if isinstance(kind, pyarrow.BaseExtensionType):
        yield from _arrow_leaves(kind.storage_type, path)
    elif pyarrow.types.is_struct(kind):
        for field in kind:
            yield from _arrow_leaves(field.type, (*path, field.name))
    elif kind.num_fields == 1:
        yield from _arrow_leaves(kind.value_type, path)
    else:
        yield path


class _Hdf5(_Alone):
    def __init__(self, path: Any, tree: str | None, stack: ExitStack) -> None:
        import h5py

        file = stack.enter_context(h5py.File(path, "r"))
        groups = [name for name, item in file.items() if isinstance(item, h5py.Group)]
        self.tree = _choose_tree(tree, groups) if groups else None
        self._group = file[self.tree or "/"]
        paths: list[str] = []
        self._group.visit(paths.append)
        sets = [path for path in paths if getattr(self._group[path], "shape", None)]
        self.branches: Mapping[str, Any] = {
            "_".join([*path.split("/"), *field]): (path, field)
            for path in sets
            for field in [(name,) for name in self._group[path].dtype.names or ()] or [()]
        }
        self.entries = max((len(self._group[path]) for path in sets), default=0)

    def boundaries(self, names: Sequence[str]) -> Sequence[int]:
        return range(self.entries)

    def read(self, names: Sequence[str], start: int, stop: int) -> Iterator[Arrays]:
        places = {name: self.branches[name] for name in names}
        rows = {path: self._group[path][start:stop] for path in {p for p, _ in places.values()}}
        arrays = {}
        for name, (path, field) in places.items():
            values = rows[path][field[0]] if field else rows[path]
            if len(values) != stop - start:
                raise InputError(f"{path} has fewer rows than the other data sets")
            # Awkward takes neither a foreign byte order nor, everywhere, half precision.
            dtype = "f4" if values.dtype == "f2" else values.dtype.newbyteorder("=")
            arrays[name] = ak.from_numpy(values.astype(dtype))
        yield arrays
