"""Making small input files from the bundled sample, and reading outputs back."""

import awkward as ak
import numpy as np
import uproot
from click.testing import CliRunner

import monster_hep as mh
from benchmarks.ntuples import grouped
from monster_hep.analysis.streaming import iterate_events
from monster_hep.cli import main


def sample_columns(start=0, stop=300, path=None):
    """The sample's branches, without the counters that uproot writes by itself."""
    with uproot.open(path or mh.sample_path()) as file:
        arrays = file["Events"].arrays(entry_start=start, entry_stop=stop, how=dict)
    return {name: array for name, array in arrays.items() if not name.startswith("n")}


def write_tree(path, columns, tree="Events", basket=None, **further):
    """Write a tree, and any further ones by name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with uproot.recreate(path) as file:
        for name, own in {tree: columns, **further}.items():
            branches = grouped({key: ak.Array(values) for key, values in own.items()})
            length = len(next(iter(branches.values())))
            events = file.mktree(name, {key: x.type.content for key, x in branches.items()})
            for start in range(0, length, basket or length or 1):
                stop = start + (basket or length)
                events.extend({key: values[start:stop] for key, values in branches.items()})
    return path


def read_output(path):
    if path.suffix == ".parquet":
        table = ak.from_parquet(path)
        return {name: ak.to_numpy(table[name]) for name in table.fields}
    with uproot.open(path) as file:
        return file["Events"].arrays(library="np")


def assert_same_rows(found, expected, *, ids=True, atol=2e-3):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(
                found[name], values, rtol=1e-3, atol=atol, err_msg=name, equal_nan=False
            )
        elif ids or name.startswith("Neutrino"):
            np.testing.assert_array_equal(found[name], values, err_msg=name)


def assert_column_is(rows, prefix, expected):
    """The output columns equal the result of a call on awkward arrays."""
    valid = ~ak.to_numpy(ak.is_none(expected))
    np.testing.assert_array_equal(rows[f"{prefix}_valid"], valid)
    for name in ("pt", "eta", "phi"):
        values = ak.to_numpy(ak.drop_none(expected[name]))
        np.testing.assert_allclose(
            rows[f"{prefix}_{name}"][valid], values, rtol=1e-3, atol=2e-3, equal_nan=False
        )


def run_cli(*words):
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


def read_events(path, chunk_size=100_000, **options):
    """The selected events of files, a chunk at a time, as the commands read them."""
    return list(iterate_events(path, mh.ReadOptions(**options), chunk_size=chunk_size))
