"""A command's options, taken from the parameters of the functions that it calls."""

import inspect
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import click

import monster_hep
from monster_hep.errors import InputError
from monster_hep.options import descriptions, parameters

_FLAGS = {"extras": "extra", "file_format": "format"}


class Group(NamedTuple):
    """The keywords of a public name, less some; ``defaults`` says whether to show theirs."""

    name: str
    without: Collection[str] = ()
    defaults: bool = True

    def options(self) -> Iterator[click.Option]:
        """An option for each. Its value stays text, for the function to check and convert."""
        source = getattr(monster_hep, self.name)
        texts = descriptions(source)
        for name, parameter in parameters(source).items():
            if name in self.without or parameter.default is inspect.Parameter.empty:
                continue
            flag, text = _FLAGS.get(name, name.replace("_", "-")), re.sub("``", "", texts[name])
            if parameter.annotation is bool:
                yield click.Option([f"--{flag}/--no-{flag}", name], default=None, help=text)
                continue
            if self.defaults and parameter.default not in (None, ()):
                text += f"  [default: {parameter.default}]"
            repeats = parameter.default == ()
            yield click.Option(
                [f"--{flag}", name],
                multiple=True,
                callback=None if repeats else only,
                metavar="VALUE",
                help=text + " May be repeated." * repeats,
            )


def only(context: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
    """Click would keep the last of a repeated option, and drop the others unsaid."""
    if len(set(values)) > 1:
        raise InputError(f"{option.opts[-1]} is given more than once: it takes one value")
    return values[0] if values else None


class Command(click.Command):
    """Passes its callback, after its own parameters, the given options of each group as a dict.

    The groups are looked at only when the command is used, since that imports their libraries.
    A function that is the context's object is called once that is done.
    """

    def __init__(self, *args: Any, groups: list[Group], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._groups, self._names = groups, list[list[str]]()

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        for group in self._groups[len(self._names) :]:
            options = list(group.options())
            self.params += options
            self._names.append([str(option.name) for option in options])
        return super().get_params(ctx)

    def invoke(self, ctx: click.Context) -> Any:
        values = [{name: ctx.params.pop(name) for name in names} for names in self._names]
        given = [{k: x for k, x in each.items() if x not in (None, ())} for each in values]
        if after_imports := ctx.obj:
            after_imports()
        assert self.callback is not None
        return ctx.invoke(self.callback, *given, **ctx.params)
