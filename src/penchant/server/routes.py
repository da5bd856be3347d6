"""The routes under /v1."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from penchant.engine.request import Request
from penchant.server import reads, schemas, writes
from penchant.server.schemas import Accepted, ListAnswer
from penchant.server.serving_state import ServingState


class Route(NamedTuple):
    method: Literal["GET", "POST", "DELETE"]
    path: str
    summary: str
    request: type[Request]
    handle: Callable[[ServingState, Any], Any] | None
    """Gives the answer or, for a write, the entries to store. With None, the micro-batcher answers."""
    answer: Any = dict[str, Any]

    @property
    def writes(self) -> bool:
        return self.answer is Accepted


_RECOMMEND = ("/v1/recommend", "The best items for a user or a basket", schemas.Recommend, None)
_SIMILAR = ("/v1/similar", "The items most like an item", schemas.Similar, reads.similar)
ROUTES = (
    Route("GET", *_RECOMMEND, ListAnswer),
    Route("POST", *_RECOMMEND, ListAnswer),
    Route("GET", *_SIMILAR, ListAnswer),
    Route("POST", *_SIMILAR, ListAnswer),
    Route("POST", "/v1/rank", "Your own candidates in a user's order", schemas.Rank, reads.rank, ListAnswer),
    Route(
        "POST",
        "/v1/predict",
        "A rating or score for each pair",
        schemas.Predict,
        reads.predict,
        schemas.PredictAnswer,
    ),
    Route(
        "POST",
        "/v1/events",
        "Record events; 200 once they are durable",
        schemas.Events,
        writes.events,
        Accepted,
    ),
    Route(
        "POST", "/v1/items", "Add items, or change their attributes", schemas.Items, writes.items, Accepted
    ),
    Route("DELETE", "/v1/users", "Forget a user", schemas.OneUser, writes.forget, Accepted),
    Route("GET", "/v1/items", "Search the catalogue", schemas.Search, reads.search),
    Route("GET", "/v1/history", "A user's latest events", schemas.OneUser, reads.history),
    Route("GET", "/v1/model", "What is being served, and how it was chosen", schemas.Nothing, reads.model),
)
