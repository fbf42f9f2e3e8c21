"""Fine-tune the shipped model for another detector, and validate it on events it has not seen.

The detector here is made up from the bundled sample, so that the example runs in seconds. For real
work, pass your own simulation to the same two calls: some 20,000 events or more.
"""

from pathlib import Path

import awkward as ak
import click
import uproot

import monster_hep as mh

RESPONSE = {"MET_pt": 0.7, "Jet_pt": 1.1, "Jet_mass": 1.1}


def make_up_detector(folder: Path) -> tuple[Path, Path]:
    """Write a training and a test file in which MET and the jets are on other scales."""
    events = uproot.concatenate({mh.sample_path(): "Events"}, filter_name="/^[^n]/")
    for branch, scale in RESPONSE.items():
        events[branch] = events[branch] * scale
    halves = {folder / "train.root": events[::2], folder / "test.root": events[1::2]}
    for path, half in halves.items():
        with uproot.recreate(path) as file:
            branches = dict(zip(half.fields, ak.unzip(half), strict=True))
            types = {name: values.type.content for name, values in branches.items()}
            file.mktree("Events", types).extend(branches)
    return tuple(halves)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="own_model")
def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    training, test = make_up_detector(folder)
    read = mh.ReadOptions(btag="btag", truth="GenNu")
    model = folder / "own.monster"

    mh.train(training, model, read=read, init="default", progress=True)
    evaluation = mh.evaluate(test, read=read, models={"shipped": "default", "own": model})

    evaluation.write_html(folder / "report.html")
    click.echo(evaluation)
    click.echo(
        f"\nUse it with mh.NeutrinoReconstructor({str(model)!r}). Report: {folder}/report.html"
    )


if __name__ == "__main__":
    main()
