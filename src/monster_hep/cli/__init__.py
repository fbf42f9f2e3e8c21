"""The ``monster-hep`` command: options and printing only."""

import gc
import os
from typing import Any

import click

from monster_hep import __version__
from monster_hep.cli import commands
from monster_hep.errors import MonsterError


class _Group(click.Group):
    """Reports a fault of the user's input or machine as a message, not a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # A pager that closes early is no fault, and click ends quietly.
        except (MonsterError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Reconstruct neutrinos and top quarks from leptons, jets and MET."""


for _command in (
    commands.inspect,
    commands.apply,
    commands.evaluate,
    commands.train,
    commands.export,
):
    main.add_command(_command)


def run() -> None:
    """The console script. It owns its process, and so can spare it some work."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # else it starts one for every core
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # else it searches every package
    gc.disable()  # imports make many objects, and next to no garbage
    try:
        main(obj=_collect_from_here)
    finally:
        gc.freeze()


def _collect_from_here() -> None:
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
