"""The flags of the commands that make lists, derived from the request types."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from cyclopts import Parameter
lazy import polars as pl

from penchant.cli import arguments
from penchant.engine.request import Request

type Command = Callable[..., None]

# A list or a mapping is typed as several words. A flag of one value needs no entry.
_SPELLINGS: dict[str, Any] = {
    "k": Annotated[arguments.Length, Parameter(show_default=True)],
    "only": arguments.MaybeSeveral,
    "exclude": arguments.MaybeSeveral,
    "history": arguments.History,
    "columns": arguments.Columns,
    "where": Annotated[
        list[str] | None,
        Parameter(
            consume_multiple=True,
            metavar="CONDITION...",
            help="Conditions on attributes that must all hold, such as "
            "in_stock 'price<20' 'genre=Comedy|Drama'.",
        ),
    ],
    "features": Annotated[
        arguments.Assignments,
        Parameter(help="Attributes that stand in no table, such as title=teacup or age=30."),
    ],
    "max_per": Annotated[
        arguments.Assignments,
        Parameter(help="The most items of a list that may share a value, such as brand=2."),
    ],
}


def with_options(request: type[Request]) -> Callable[[Command], Command]:
    """Give a command a flag for each field of `request`. Those that the user gives reach its `**options`."""

    def decorate(command: Command) -> Command:
        *own, output, _ = inspect.signature(command).parameters.values()
        parameters = [*own, *map(_flag, msgspec.structs.fields(request)), output]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def parsed(options: dict[str, Any], table: pl.DataFrame) -> dict[str, Any]:
    """As Python takes them. `table` is that of the items or users to be listed."""
    options = options | {"columns": arguments.shown_columns(options.get("columns"), table)}
    if "max_per" in options:
        options["max_per"] = arguments.parsed_assignments("--max-per", options["max_per"] or []) or None
    if "features" in options:
        options["features"] = arguments.parsed_features(options["features"])
    if "history" in options:
        options["history"] = arguments.parsed_history(options["history"], table)
    return options


def _flag(field: msgspec.structs.FieldInfo) -> inspect.Parameter:
    meta = get_args(field.type)[-1]
    derived = Parameter(help=meta.description, show_default=False, **(meta.extra or {}))
    spelling = _SPELLINGS.get(field.name) or _without_limits(field.type)
    bare, *overrides = get_args(spelling) if get_origin(spelling) is Annotated else [spelling]
    return inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if field.default is msgspec.NODEFAULT else field.default,
        annotation=Annotated[bare, derived, *overrides],
    )


def _without_limits(declared: Any) -> Any:
    if get_origin(declared) is Annotated:
        return _without_limits(get_args(declared)[0])
    if get_origin(declared) is Union:
        return functools.reduce(operator.or_, map(_without_limits, get_args(declared)))
    return declared
