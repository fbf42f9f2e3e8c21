"""An option is declared once: as an annotated parameter or field, with a line in its docstring.

From there pydantic checks it, the command line offers it and the manual shows it.
"""

import dataclasses
import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar, dataclass_transform

import pydantic

from monster_hep.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")

_CONFIG = pydantic.ConfigDict(arbitrary_types_allowed=True, extra="forbid")
_DOCUMENTED = re.compile(r"^    (\w+): (.*(?:\n        .*)*)", re.MULTILINE)


def _explained(function: Callable[P, T]) -> Callable[P, T]:
    """Turn pydantic's report into one sentence."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except pydantic.ValidationError as report:
            error = report.errors()[0]
        first, *inner = error["loc"] or ("",)
        if isinstance(first, int):
            first = list(inspect.signature(function).parameters)[first]
        name = ".".join([first, *(part for part in map(str, inner) if part.isidentifier())])
        if error["type"].endswith("argument"):
            raise TypeError(f"{function.__qualname__}: {error['msg'].lower()} {name}")
        if error["type"] == "value_error":
            raise InputError(f"{name and name + ': '}{error['ctx']['error']}")
        wanted = error["msg"].partition(" should ")[2].partition(", unable")[0] or error["msg"]
        raise InputError(f"{name} must {wanted}, not {error['input']!r}")

    return call


def checked_call(function: Callable[P, T]) -> Callable[P, T]:
    """Check and convert a function's arguments by their annotations."""
    return _explained(pydantic.validate_call(config=_CONFIG | {"defer_build": True})(function))


@dataclass_transform(frozen_default=True, kw_only_default=True)
def checked(cls: type[T]) -> type[T]:
    """Make a frozen dataclass whose fields are checked and converted by their annotations."""
    made: Any = pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=_CONFIG)
    made.__init__ = _explained(made.__init__)
    return cls if made is cls else made


def parameters(source: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The parameters of a function, or the fields of a dataclass."""
    if not dataclasses.is_dataclass(source):
        return dict(inspect.signature(source).parameters)
    keyword = inspect.Parameter.KEYWORD_ONLY
    return {
        field.name: inspect.Parameter(
            field.name, keyword, default=field.default, annotation=field.type
        )
        for field in dataclasses.fields(source)
    }


def descriptions(source: Callable[..., Any]) -> dict[str, str]:
    """What a docstring says of each parameter or field."""
    found = _DOCUMENTED.findall(inspect.getdoc(source) or "")
    return {name: " ".join(text.split()) for name, text in found}


def accepts(
    *groups: type, without: tuple[str, ...] = ()
) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Give a function the fields of some dataclasses as keywords of its own.

    They join its signature and docstring, and those that a caller gives reach it as ``options``.
    """

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        own = parameters(function)
        del own["options"]
        added = {k: p for group in groups for k, p in parameters(group).items() if k not in without}
        signature = inspect.signature(function).replace(parameters=[*(own | added).values()])

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> T:
            signature.bind(*args, **kwargs)
            options = {name: kwargs.pop(name) for name in added if name in kwargs}
            return function(*args, options=options, **kwargs)

        texts = {name: text for group in groups for name, text in descriptions(group).items()}
        lines = [f"    {name}: {texts[name]}" for name in added]
        call.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Keyword Args:", *lines])
        vars(call)["__signature__"] = signature
        return call

    return decorate
