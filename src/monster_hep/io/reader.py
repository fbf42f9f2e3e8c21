"""Streaming a file's branches, a chunk at a time."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TypeVar

from monster_hep.arrays import Column
from monster_hep.errors import InputError
from monster_hep.events.buffers import column_of
from monster_hep.io.draft import draft_layout
from monster_hep.io.inputs import InputFile, Inputs, resolve_inputs
from monster_hep.io.joined import Joined
from monster_hep.io.layout import AUTO, BUILT_IN, Layout, Table, is_auto, load_layout, parse_layout
from monster_hep.io.options import ReadOptions
from monster_hep.io.plan import Plan, find_layout, make_plan
from monster_hep.io.sources import Arrays, Source, open_source
from monster_hep.model.signature import Signature

CHUNK_SIZE = 100_000
_ATTEMPTS = 3

T = TypeVar("T")


def required_branches(inputs: Inputs, read: ReadOptions | None = None) -> list[str]:
    """The branches that the default selection reads, for a coffea fileset's ``preload``.

    Args:
        inputs: Paths, globs or a fileset. The first file of each dataset is opened.
        read: The tagger, truth and other choices.

    Examples:
        >>> import monster_hep as mh
        >>> [name for name in required_branches(mh.sample_path()) if "MET" in name]
        ['MET_phi', 'MET_pt']
    """
    names: set[str] = set()
    for file in {file.dataset: file for file in reversed(resolve_inputs(inputs))}.values():
        with open_planned(file, read or ReadOptions()) as (source, plan):
            branches = plan.without_labels().branches if plan else []
            counts = {f"n{name.partition('_')[0]}" for name in branches}
            names.update(branches, counts & source.branches.keys())
    return sorted(names)


@contextmanager
def open_with_layout(
    file: InputFile, options: ReadOptions
) -> Iterator[tuple[Source, Layout | None]]:
    """Open the tree that the options, the fileset or the named layout ask for.

    An InputError inside the block gets the file's name.
    """
    drafts = is_auto(options.layout)
    layout = None if options.layout is None or drafts else load_layout(options.layout)
    # A built-in layout's tree is among the usual ones, which a file need not have.
    own = layout.tree if layout and layout.name not in BUILT_IN else None
    tree = options.tree or file.tree or own
    with naming(file), ExitStack() as stack:
        source = reading(file, lambda: open_source(file.path, tree, stack))
        yield source, _drafted(file, source) if drafts and source.branches else layout


def _drafted(file: InputFile, source: Source) -> Layout:
    draft = reading(file, lambda: draft_layout(source))
    if draft.questions:
        raise InputError(
            f"the branches leave a choice for {'; '.join(draft.questions)}. Complete the layout "
            "that 'monster-hep inspect' drafts"
        )
    return parse_layout(draft.text, AUTO)


def with_truth(source: Source, layout: Layout) -> Source:
    """The same with the branches of the layout's ``truth_tree``, if the file has that."""
    if layout.truth_tree is None or layout.truth_tree not in source.trees:
        return source
    ids = layout.tables.get("ids", Table()).branches
    return Joined(source, source.sibling(layout.truth_tree), ids)


def portable(options: ReadOptions) -> ReadOptions:
    """The same with any layout file read, since workers may lack it."""
    if options.layout is None or is_auto(options.layout):
        return options
    return replace(options, layout=load_layout(options.layout))


@contextmanager
def open_planned(
    file: InputFile, options: ReadOptions, signature: Signature | None = None
) -> Iterator[tuple[Source, Plan | None]]:
    """Open a file and settle what to read from it. A tree without branches has no plan."""
    with open_with_layout(file, options) as (source, layout):
        if not source.branches:
            yield source, None
            return
        layout = layout or find_layout(source.branches, signature)
        source = source if options.truth is None else with_truth(source, layout)
        yield source, make_plan(layout, options, source.branches, signature)


def read_columns(
    file: InputFile, source: Source, names: Sequence[str], entries: range, size: int
) -> Iterator[dict[str, Column]]:
    """Read a range of entries in chunks, at least one, decompressing each part of the file once."""
    for span in split(entries, source.boundaries(names), size):
        for arrays in _pieces(file, source, names, span):
            length = len(arrays[names[0]])
            for start in range(0, max(length, 1), size):
                yield {
                    name: column_of(name, array if length <= size else array[start : start + size])
                    for name, array in arrays.items()
                }


def split(entries: range, boundaries: Sequence[int], size: int) -> Iterator[range]:
    """Cut a range at boundaries into spans of at most ``size``, where they lie close enough."""
    start = entries.start
    while entries.stop - start > size:
        beyond = bisect_left(boundaries, start + size + 1)
        later = [edge for edge in boundaries[max(beyond - 1, 0) : beyond + 1] if edge > start]
        if not later or later[0] >= entries.stop:
            break
        yield range(start, later[0])
        start = later[0]
    yield range(start, entries.stop)


def _pieces(file: InputFile, source: Source, names: Sequence[str], span: range) -> Iterator[Arrays]:
    if file.is_remote:  # whole, so that a second attempt repeats no entry
        yield from reading(file, lambda: list(source.read(names, span.start, span.stop)))
        return
    pieces = source.read(names, span.start, span.stop)
    yield from iter(lambda: reading(file, lambda: next(pieces, None)), None)


@contextmanager
def naming(file: InputFile) -> Iterator[None]:
    """Put a file's name before any InputError inside the block."""
    try:
        yield
    except InputError as error:
        query, text = file.path.removeprefix(str(file)), str(error).removeprefix(f"{file}: ")
        raise InputError(f"{file}: {text}".replace(query, "")) from error


def reading(file: InputFile, work: Callable[[], T]) -> T:
    """Read, again if a remote file fails, and report what remains as the file's fault."""
    try:
        if not file.is_remote:
            return work()
        import tenacity

        return tenacity.Retrying(
            retry=tenacity.retry_if_not_exception_type(
                (InputError, ImportError, FileNotFoundError)
            ),
            stop=tenacity.stop_after_attempt(_ATTEMPTS),
            wait=tenacity.wait_exponential(0.5),
            reraise=True,
        )(work)
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:  # Damaged bytes surface as any kind of error in the decoders.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"cannot be read ({reason}); is it a whole ROOT, .parquet or .h5 file?"
        ) from error
