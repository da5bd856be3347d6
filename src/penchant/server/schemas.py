"""Requests and answers. The checks, the limits and the OpenAPI document all derive from these."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from penchant.ranking.ranker import Repeats
from penchant.ranking.rerank.diversity import Dial
from penchant.runtime.options import Count, Seed

MAX_BYTES = 4_000_000
MAX_K = 1_000
MAX_HISTORY = 10_000
MAX_IN_BATCH = 10_000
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
K = Annotated[int, Meta(ge=1, le=MAX_K, description="The length of the list.")]
User = Annotated[Id | None, Meta(description="A user's id. Anyone unknown gets the fallback's answer.")]
Basket = Annotated[
    History | None, Meta(description="Items, or {item: rating or weight}, that count for this request only.")
]


class Request(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class _Listing(Request, kw_only=True):
    k: K = 10
    features: Annotated[Attributes | None, Meta(description="Attributes that stand in no table.")] = None
    only: Annotated[Ids | None, Meta(description="List no items but these.")] = None
    exclude: Annotated[Ids | None, Meta(description="List none of these.")] = None
    where: Annotated[
        list[Text] | Text | None, Meta(description="Conditions that must all hold, such as price<20.")
    ] = None
    max_per: Annotated[
        dict[str, Count] | None, Meta(description="The most items that may share a value of each column.")
    ] = None
    diversity: Annotated[Dial, Meta(description="How much the list avoids items that are alike.")] = 0
    novelty: Annotated[Dial, Meta(description="How much it avoids items that everybody is offered.")] = 0
    columns: Columns = []


class Recommend(_Listing, kw_only=True):
    user: User = None
    history: Basket = None
    repeats: Annotated[Repeats | None, Meta(description="What to do with items that the user has.")] = None
    explore: Annotated[Dial, Meta(description="The share of places that try little-known items.")] = 0
    seed: Annotated[Seed | None, Meta(description="Makes exploration repeatable.")] = None
    explain: Annotated[bool, Meta(description="Add `because` and `reason` to each item.")] = False


class Similar(_Listing, kw_only=True):
    item: Annotated[Id | None, Meta(description="The item to match, unless features describe one.")] = None


class Rank(Request, kw_only=True):
    items: Annotated[list[Id], Meta(max_length=MAX_IN_BATCH, description="The candidates.")]
    user: User = None
    history: Basket = None
    columns: Columns = []


class Pair(Request):
    user_id: Id
    item_id: Id


class Predict(Request):
    pairs: Annotated[
        list[Pair | tuple[Id, Id]],
        Meta(max_length=MAX_IN_BATCH, description='Each is {"user_id", "item_id"}, or [user, item].'),
    ]


class Event(Request, kw_only=True):
    item_id: Id
    user_id: Annotated[Id | None, Meta(description="Only an impression or a click may have none.")] = None
    rating: Annotated[Number | None, Meta(description="For a model of ratings.")] = None
    weight: Annotated[Number | None, Meta(description="For implicit feedback. Below 0 is a return.")] = None
    timestamp: Annotated[
        Name | Annotated[float, Meta(gt=0, le=1e19)] | None,
        Meta(description="ISO 8601, or seconds or milliseconds since 1970. The default is now."),
    ] = None
    event_id: Annotated[Id | None, Meta(description="An event whose id was sent before is ignored.")] = None
    type: Annotated[
        Literal["event", "click", "impression"],
        Meta(description="An event joins the history, an impression teaches exploration, a click does both."),
    ] = "event"


class Events(Request):
    events: Annotated[list[Event], Meta(max_length=MAX_IN_BATCH)]


class Items(Request):
    items: Annotated[
        list[Attributes],
        Meta(max_length=MAX_IN_BATCH, description="Each has an item_id, and the attributes to set."),
    ]


class OneUser(Request):
    user: Annotated[Id, Meta(description="The user's id.")]


class Search(Request):
    q: Annotated[Text, Meta(description="Words of a title, or an id.")] = ""
    k: K = 20


class Nothing(Request):
    pass


class Listed(Struct, kw_only=True):
    """Any columns that were asked for follow."""

    item_id: int | str
    rank: int
    score: float
    source: str
    because: list[dict[str, Any]] = []
    reason: str = ""


class ListAnswer(Struct, omit_defaults=True):
    items: list[Listed]
    model: str
    warnings: Annotated[list[str], Meta(description="What was ignored, such as unknown ids.")] = []


class Prediction(Struct):
    user_id: int | str | None
    item_id: int | str | None
    prediction: float
    source: str
    uncertainty: float | None = None


class Predictions(Struct):
    predictions: list[Prediction]
    model: str


class Accepted(Struct):
    accepted: int
    duplicates: int = 0


class Problem(Struct):
    error: str
    field: str | None = None


class FieldError(Exception):
    def __init__(self, field: str | None, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.field, self.status = field, status
