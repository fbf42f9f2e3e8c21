"""Both ttbar models and their classical methods, through each interface."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import awkward as ak

import monster_hep as mh
from benchmarks.speed.calls import against_plain, counted
from benchmarks.speed.files import interface_rows
from benchmarks.speed.inputs import arguments_of, make_events, write_file
from benchmarks.speed.timing import Row

Solvers = dict[Callable[..., ak.Array], int]


def _rows(
    model: str, jets: int, solvers: Solvers, source: Path, scale: float, scratch: Path
) -> Iterator[Row]:
    def on(count: int) -> tuple[int, dict[str, ak.Array]]:
        count = max(1, int(count * scale))
        return count, arguments_of(make_events(source, count, jets=jets))

    reco = mh.NeutrinoReconstructor(model)
    for size in (100_000, 1000, 1):
        count, arguments = on(size)
        work = partial(reco, **arguments, top_mass=172.5)
        yield against_plain(f"`reco`, {model}, {counted(count)}", work, count)
    count, arguments = on(20_000)
    yield against_plain(f"`reco.posterior`, {model}", partial(reco.posterior, **arguments), count)
    yield against_plain(
        f"`sample(1)`, {model}", partial(reco.posterior(**arguments).sample, 1), count
    )
    few = reco.posterior(**on(2000)[1])
    yield against_plain(
        f"`interval` of m_tt, {model}", partial(few.interval, "m_tt"), max(len(few), 2)
    )
    for solver, size in solvers.items():
        count, arguments = on(size)
        yield against_plain(f"`{solver.__name__}`", partial(solver, **arguments), count)

    count, arguments = on(300_000)
    path = write_file(scratch / f"{model}.root", source, count, jets=jets)
    written = [reco, *[mh.solve_chi_square] * (model == "lepton_jets")]
    yield from interface_rows(path, count, model, lambda: [each(**arguments) for each in written])


_CHI_SQUARE = {mh.solve_chi_square: 50_000, mh.solve_pseudo_top: 50_000}
_WEIGHTING = {mh.solve_neutrino_weighting: 3000, mh.solve_analytic: 1000}
lepton_jets = partial(_rows, "lepton_jets", 4, _CHI_SQUARE)
dilepton = partial(_rows, "dilepton", 2, _WEIGHTING)
