"""The ASGI application: routing, errors, probes and pages."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib.resources import files
from typing import Any

import msgspec
from litestar import Litestar, Request, Response, route
from litestar.exceptions import HTTPException
from litestar.response.base import ASGIResponse

from penchant.errors import PenchantError
from penchant.journal import StoreError
from penchant.server import decoding, guard, openapi, reads
from penchant.server.live import Live
from penchant.server.monitoring import Metrics
from penchant.server.routes import ROUTES, Route
from penchant.server.schemas import MOST_BYTES, Accepted, FieldError, Problem
from penchant.server.settings import Settings

_JSON = "application/json"
_HEADERS = {"x-content-type-options": "nosniff", "cache-control": "no-store"}
_PAGE_POLICY = (
    "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_STATIC = {
    "/": ("console.html", "text/html"),
    "/console.js": ("console.js", "text/javascript"),
    "/style.css": ("style.css", "text/css"),
}
_encode = msgspec.json.Encoder(enc_hook=str).encode

log = logging.getLogger("penchant")

AnyRequest = Request[Any, Any, Any]


def create_app(settings: Settings) -> Litestar:
    metrics = Metrics()
    live = Live(settings, metrics)

    async def answer(entry: Route, request: AnyRequest) -> bytes:
        if entry.method == "POST":
            asked = decoding.from_body(await request.body(), entry.request)
        else:
            asked = decoding.from_query(query := request.scope["query_string"], entry.request)
        edition = await live.current()
        if entry.method == "GET" and (b"," in query or b"%2" in query):
            reads.with_commas_split(edition, asked)
        result = entry.handle(edition, asked)
        if entry.writes:
            new = await live.write(result)
            metrics.entries.labels(entry.path).inc(new)
            result = Accepted(new, len(result) - new)
        return _encode(result)

    def handler(
        method: Any,
        path: str,
        access: guard.Access,
        body_of: Callable[[AnyRequest], Awaitable[bytes]],
        kind: str,
    ) -> Any:
        headers = _HEADERS | ({"content-security-policy": _PAGE_POLICY} if kind == "text/html" else {})

        async def handle(request: AnyRequest) -> ASGIResponse:
            started = time.perf_counter()
            try:
                guard.check(settings, access, dict(request.scope["headers"]))
                status, body = 200, await body_of(request)
            except Exception as error:
                status, problem = _problem(error)
                body = _encode(problem)
            seconds = time.perf_counter() - started
            metrics.observe((method, path, status), seconds)
            if settings.access_log:  # with no query string, which names users
                fields = {"method": method, "path": path, "status": status, "ms": round(1e3 * seconds, 2)}
                log.info("request", extra={"fields": fields})
            media_type = kind if status == 200 else _JSON
            return ASGIResponse(body=body, status_code=status, media_type=media_type, headers=headers)

        return route(path, http_method=method, status_code=200, name=f"{method} {path}")(handle)

    def plain(
        path: str, body_of: Callable[[], bytes], kind: str = _JSON, access: guard.Access = "open"
    ) -> Any:
        async def body(_: AnyRequest) -> bytes:
            return body_of()

        return handler("GET", path, access, body, kind)

    def readiness() -> bytes:
        """Ready as long as it can list. The reasons for trouble are in the log, which needs no key."""
        store, file = "down" if live.store_error else "up", "refused" if live.model_error else "served"
        return _encode(
            {"status": "ready", "store": store, "model_file": file, "version": live.edition.version}
        )

    @asynccontextmanager
    async def watching(_: Litestar) -> AsyncIterator[None]:
        task = asyncio.create_task(live.watch())
        yield
        task.cancel()
        live.close()

    spec = openapi.document()
    fixed = {
        path: ((files(__package__) / "static" / name).read_bytes(), kind)
        for path, (name, kind) in _STATIC.items()
    }
    fixed |= {
        "/docs": (openapi.page(spec).encode(), "text/html"),
        "/openapi.json": (_encode(spec), _JSON),
        "/healthz": (_encode({"status": "alive"}), _JSON),
    }
    handlers = [
        *(
            handler(one.method, one.path, "write" if one.writes else "read", partial(answer, one), _JSON)
            for one in ROUTES
        ),
        *(plain(path, partial(bytes, body), kind) for path, (body, kind) in fixed.items()),
        plain("/readyz", readiness),
        plain("/metrics", metrics.text, "text/plain; version=0.0.4", "read"),
    ]
    return Litestar(
        handlers,
        lifespan=[watching],
        exception_handlers={HTTPException: _unrouted},
        request_max_body_size=MOST_BYTES,
        openapi_config=None,
        logging_config=None,
    )


def _problem(error: Exception) -> tuple[int, Problem]:
    if isinstance(error, FieldError):
        return error.status, Problem(str(error), error.field)
    if isinstance(error, StoreError):
        log.error("A write failed. %s", error)
        return 503, Problem("The event store is out of reach. Send this again later, with the same event_id.")
    if isinstance(error, PenchantError):
        return 400, Problem(str(error))
    if isinstance(error, HTTPException) and error.status_code == 413:
        return 413, Problem(f"The body may have up to {MOST_BYTES:,} bytes. Send it in parts.", "body")
    log.error("A request failed.", exc_info=error)
    return 500, Problem("The server failed. Its log has the reason.")


def _unrouted(_: AnyRequest, error: HTTPException) -> Response[Problem]:
    problem = Problem(f"{error.detail}. /docs lists the routes.")
    return Response(problem, status_code=error.status_code, headers=error.headers)
