"""The options of a list, each declared once with its type, default, limits and description.

The command line, HTTP and OpenAPI derive from these. The types and limits are those of JSON: Python also
takes arrays and series, of any size. Help imports this file, so it must import neither Polars nor Numba.
"""

from typing import Annotated, Any, Self

from msgspec import Meta, Struct

from penchant.runtime.options import Count, Fraction, Repeats, Seed, Task

MAX_K = 1_000
MAX_HISTORY = 10_000
MAX_IDS = 100_000
MAX_COLUMNS = 200

Text = Annotated[str, Meta(max_length=10_000)]
Name = Annotated[str, Meta(min_length=1, max_length=512, pattern=r"^[^\x00-\x1f]*$")]
Id = Name | int
Number = Annotated[float, Meta(ge=-1e15, le=1e15)]
Ids = Annotated[list[Id], Meta(max_length=MAX_IDS)]
History = (
    Annotated[list[Id], Meta(max_length=MAX_HISTORY)]
    | Annotated[dict[str, Number], Meta(max_length=MAX_HISTORY)]
)
Columns = Annotated[
    Annotated[list[Name], Meta(max_length=MAX_COLUMNS)] | Name,
    Meta(description="Columns of the item table to add, such as a title."),
]
Value = Text | bool | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | Number
Attributes = Annotated[
    dict[str, Value | Annotated[list[Text | Number], Meta(max_length=4_096)] | None],
    Meta(max_length=MAX_COLUMNS),
]
K = Annotated[int, Meta(ge=1, le=MAX_K, description="The length of each list.")]
Basket = Annotated[
    History | None,
    Meta(
        description="Items, oldest first, or {item: rating or weight}, which has no order. They count for "
        "this request only."
    ),
]
TaskOption = Annotated[
    Task | None,
    Meta(
        description="With next, list the very next item, by the latest events. With period, list for the "
        "coming days. The default is the model's own."
    ),
]
RepeatsOption = Annotated[
    Repeats | None,
    Meta(description="What to do with items that a user already has. The default is the model's."),
]


def _about(description: str, group: str | None = None) -> Meta:
    """`group` is the option's heading in the command line's help."""
    return Meta(description=description, extra={"group": group} if group else None)


class Request(Struct, forbid_unknown_fields=True, kw_only=True):
    @classmethod
    def of(cls, arguments: dict[str, Any]) -> Self:
        """From the `locals()` of a Python method, less its subject. Each value is checked on use."""
        for name in ("self", "users", "items", "histories"):
            arguments.pop(name, None)
        return cls(**arguments)


class ListRequest(Request, kw_only=True):
    """The options that every list takes."""

    k: K = 10
    columns: Columns = []
    only: Annotated[Ids | None, _about("List nothing but these ids.", "Filters")] = None
    exclude: Annotated[Ids | None, _about("List none of these ids.", "Filters")] = None
    where: Annotated[
        list[Text] | Text | None, _about("Conditions that must all hold, such as price<20.", "Filters")
    ] = None


class AudienceRequest(ListRequest, kw_only=True):
    k: K = 100
    repeats: RepeatsOption = None


class SimilarRequest(ListRequest, kw_only=True):
    features: Annotated[Attributes | None, _about("Attributes that stand in no table.")] = None
    max_per: Annotated[
        dict[str, Count] | None, _about("The most items that may share a value of each column.", "Variety")
    ] = None
    diversity: Annotated[
        Fraction, _about("From 0 to 1, how much a list avoids items that are alike.", "Variety")
    ] = 0
    novelty: Annotated[
        Fraction, _about("From 0 to 1, how much it avoids items that everybody is offered.", "Variety")
    ] = 0


class RecommendRequest(SimilarRequest, kw_only=True):
    history: Basket = None
    task: TaskOption = None
    repeats: RepeatsOption = None
    explore: Annotated[
        Fraction, _about("The share of a list's places that try little-known items.", "Variety")
    ] = 0
    seed: Annotated[Seed | None, _about("Makes exploration repeatable.", "Variety")] = None
    explain: Annotated[bool, _about("Say why each item is listed, in the columns because and reason.")] = (
        False
    )
