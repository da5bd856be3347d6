"""Requests and answers. The checks, the limits and the OpenAPI document all derive from these."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from penchant.engine.request import (
    Attributes,
    Basket,
    Columns,
    Id,
    K,
    Name,
    Number,
    RecommendRequest,
    Request,
    SimilarRequest,
    TaskOption,
    Text,
)

MAX_BYTES = 4_000_000
MAX_IN_BATCH = 10_000

User = Annotated[Id | None, Meta(description="A user's id. Anyone unknown gets the fallback's answer.")]
Session = Annotated[
    Id | None, Meta(description="A session's id. The list follows its events that have no user.")
]


class Recommend(RecommendRequest, kw_only=True):
    user: User = None
    session: Session = None


class Similar(SimilarRequest, kw_only=True):
    item: Annotated[Id | None, Meta(description="The item to match, unless features describe one.")] = None


class Rank(Request, kw_only=True):
    items: Annotated[list[Id], Meta(max_length=MAX_IN_BATCH, description="The candidates.")]
    user: User = None
    session: Session = None
    history: Basket = None
    task: TaskOption = None
    columns: Columns = []  # noqa: RUF012 (msgspec copies it)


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
    user_id: Annotated[
        Id | None, Meta(description="A visitor's event has none, but a session or a basket.")
    ] = None
    session_id: Annotated[Id | None, Meta(description="The visit that the event belongs to.")] = None
    basket_id: Annotated[Id | None, Meta(description="Items of one basket have no order among them.")] = None
    rating: Annotated[Number | None, Meta(description="For a model of ratings.")] = None
    weight: Annotated[
        Number | None,
        Meta(description="For implicit feedback: with a type, the quantity. Below 0 is a return."),
    ] = None
    timestamp: Annotated[
        Name | Annotated[float, Meta(gt=0, le=1e19)] | None,
        Meta(description="ISO 8601, or seconds or milliseconds since 1970. The default is now."),
    ] = None
    event_id: Annotated[Id | None, Meta(description="An event whose id was sent before is ignored.")] = None
    type: Annotated[
        str,
        Meta(
            max_length=100,
            pattern=r"^[^\x00-\x1f]*$",
            description="Such as view, cart, purchase or return, weighed as in the fit. An impression only "
            "teaches exploration, and a click does that too.",
        ),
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


class ListedItem(Struct, kw_only=True):
    """Any columns that were asked for follow."""

    item_id: int | str
    rank: int
    score: float
    source: str
    because: list[dict[str, Any]] = []
    reason: str = ""


class ListAnswer(Struct, omit_defaults=True):
    items: list[ListedItem]
    model: str
    warnings: Annotated[list[str], Meta(description="What was ignored, such as unknown ids.")] = []


class Prediction(Struct):
    user_id: int | str | None
    item_id: int | str | None
    prediction: float
    source: str
    uncertainty: float | None = None


class PredictAnswer(Struct):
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
