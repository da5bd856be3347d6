"""Options are declared once, as annotations. This module holds callers to them."""

import functools
import inspect
import math
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from penchant.errors import PenchantError, no_such, quoted

Count = Annotated[int, Meta(ge=1)]
NonNegative = Annotated[float, Meta(ge=0)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Repeats = Literal["exclude", "allow", "only"]
Task = Literal["next", "period"]
Seed = Annotated[int, Meta(ge=0)]


def checked(name: str, value: object, declared: Any) -> Any:
    """`value` as the `declared` type. Text is converted, since the command line gives text."""
    try:
        return _converted(name, value, declared)
    except PenchantError as error:
        error.field = name
        raise


def _converted(name: str, value: object, declared: Any) -> Any:
    if getattr(value, "shape", None) == ():
        value = value.item()  # type: ignore[attr-defined]
    try:
        converted = msgspec.convert(value, declared, strict=False)
    except msgspec.ValidationError as error:
        bare = declared
        while typing.get_origin(bare) in (Annotated, typing.Union):  # an optional choice is still a choice
            bare = typing.get_args(bare)[0]
        if typing.get_origin(bare) is Literal:
            raise no_such(name, value, typing.get_args(bare)) from None
        reason = str(error).replace("`", "").replace(" | null", "").split(", got")[0]
        raise PenchantError(f"{name} cannot be {quoted(value)}. {reason}.") from None
    if isinstance(converted, float) and not math.isfinite(converted):
        raise PenchantError(f"{name} cannot be {converted}. Give a finite number.")
    return converted


def public[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Answer a misspelt keyword with a suggestion instead of a TypeError."""
    names = dict.fromkeys(name for name in inspect.getargs(function.__code__).args if name != "self")

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        for name in kwargs:
            if name not in names:
                raise no_such("option", name, names, owner=function.__name__)
        return function(*args, **kwargs)

    return call
