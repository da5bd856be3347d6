"""From a body, or a query string, to a checked request."""

import functools
import re
import typing
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from penchant.engine.request import MAX_IDS, Request
from penchant.errors import no_such, quoted
from penchant.server.schemas import FieldError

_COMMA_LISTS = ("only", "exclude", "history", "columns")
LISTS = (*_COMMA_LISTS, "where")
MAPPINGS = ("max_per", "features")


def from_body[R: Request](body: bytes, kind: type[R]) -> R:
    return _checked(lambda: msgspec.json.decode(body or b"{}", type=kind), kind)


def from_query[R: Request](
    query: bytes, kind: type[R], are_names: Callable[[str, list[str]], list[bool]]
) -> R:
    """A list repeats its name, and a mapping has NAME:VALUE entries. An id stays text.

    In a list, a,b is two ids or columns, unless `are_names` says that one has that very name.
    """
    values: dict[str, Any] = {}
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict", max_num_fields=MAX_IDS)
    except ValueError as error:
        raise FieldError(None, f"The query string cannot be read: {error}.") from None
    for name, value in pairs:
        if name in LISTS:
            values.setdefault(name, []).extend([value] if value else [])
        elif name in MAPPINGS:
            if len(parts := re.split("[:=]", value, maxsplit=1)) != 2:
                raise FieldError(name, f"{name} takes NAME:VALUE, and not {quoted(value)}.")
            values.setdefault(name, {})[parts[0]] = parts[1]
        elif name in values:
            raise FieldError(name, f"{quoted(name)} was given twice. Give it once.")
        else:
            values[name] = value
    for name in _COMMA_LISTS:
        if name in values and any("," in value for value in values[name]):
            values[name] = [
                part
                for value, is_whole in zip(values[name], are_names(name, values[name]), strict=True)
                for part in ([value] if is_whole else value.split(","))
                if part
            ]
    # Loose conversion would read the id "null" as nobody.
    ids = {name: values[name] for name in ("user", "session", "item") if name in values}
    request = _checked(lambda: msgspec.convert(values, kind, strict=False), kind)
    for name, value in ids.items():
        setattr(request, name, value)
    return request


def _checked[R: Request](decode: Callable[[], R], kind: type[R]) -> R:
    try:
        return decode()
    except msgspec.ValidationError as error:
        text, _, path = str(error).partition(" - at `")
        path = re.sub(r"^.*\$\.?|`$", "", path)
        if named := re.fullmatch(r"Object (missing required|contains unknown) field `(.*)`", text, re.DOTALL):
            field = f"{path}.{named[2]}".lstrip(".")
            if named[1] == "missing required":
                raise FieldError(field, f"{field} is required.") from None
            raise FieldError(field, str(no_such("field", named[2], _fields(kind, bool(path))))) from None
        raise FieldError(path or None, f"{path or 'The body'}: {text.replace('`', '')}.") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise FieldError(None, f"The body is not JSON: {error}.") from None


@functools.cache
def _fields(kind: type[Request], is_nested: bool) -> tuple[str, ...]:
    """Of the request, or of the objects in its one list."""
    inner: Any = kind
    if is_nested:
        inner = next(iter(typing.get_type_hints(kind).values()))
        while arguments := typing.get_args(inner):
            inner = arguments[0]
    return tuple(getattr(inner, "__struct_fields__", ()))
