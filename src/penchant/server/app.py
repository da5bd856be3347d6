"""The application: routing, errors, probes and pages."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib.resources import files
from typing import NamedTuple

import msgspec

from penchant.database import StoreError
from penchant.errors import PenchantError
from penchant.server import asgi, decoding, guard, openapi, reads
from penchant.server.gathering import Gathering
from penchant.server.live import Live
from penchant.server.monitoring import Metrics
from penchant.server.routes import ROUTES, Route
from penchant.server.schemas import Accepted, FieldError, Problem, Recommend
from penchant.server.settings import Settings

_PAGE_POLICY = (
    b"default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_STATIC = {
    "/": ("console.html", "text/html"),
    "/console.js": ("console.js", "text/javascript"),
    "/style.css": ("style.css", "text/css"),
}
_encode = msgspec.json.Encoder(enc_hook=str).encode

log = logging.getLogger("penchant")


def _headers(kind: str) -> asgi.Headers:
    headers = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]
    headers += [(b"content-security-policy", _PAGE_POLICY)] * (kind == "text/html")
    return [(b"content-type", (kind + "; charset=utf-8" * kind.startswith("text")).encode()), *headers]


_JSON = _headers("application/json")


class _Endpoint(NamedTuple):
    body: Callable[[asgi.Scope, asgi.Receive], Awaitable[bytes]]
    headers: asgi.Headers
    access: guard.Access


def _plain(
    make: Callable[[], bytes], headers: asgi.Headers = _JSON, access: guard.Access = "open"
) -> _Endpoint:
    async def body(*_: object) -> bytes:
        return make()

    return _Endpoint(body, headers, access)


def create_app(settings: Settings) -> asgi.App:
    return _Service(settings).app()


class _Service:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._metrics, self._gathering = settings, Metrics(), Gathering()
        self._live, spec = Live(settings, self._metrics), openapi.document()
        pages = {
            path: _plain(partial(bytes, (files(__package__) / "static" / name).read_bytes()), _headers(kind))
            for path, (name, kind) in _STATIC.items()
        }
        pages |= {
            "/docs": _plain(openapi.page(spec).encode, _headers("text/html")),
            "/openapi.json": _plain(partial(_encode, spec)),
            "/healthz": _plain(partial(_encode, {"status": "alive"})),
            "/readyz": _plain(self._readiness),
            "/metrics": _plain(self._metrics.text, _headers("text/plain; version=0.0.4"), "read"),
        }
        self._endpoints = {(method, path): page for path, page in pages.items() for method in ("GET", "HEAD")}
        for route in ROUTES:
            endpoint = _Endpoint(partial(self._answer, route), _JSON, "write" if route.writes else "read")
            self._endpoints[route.method, route.path] = endpoint

    def app(self) -> asgi.App:
        return asgi.application(self._respond, self._watching)

    @asynccontextmanager
    async def _watching(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._live.watch())
        yield
        task.cancel()
        self._live.close()

    async def _respond(self, scope: asgi.Scope, receive: asgi.Receive) -> tuple[int, asgi.Headers, bytes]:
        started, method, path = time.perf_counter(), scope["method"], scope["path"].rstrip("/") or "/"
        if (endpoint := self._endpoints.get((method, path))) is None:
            return self._unrouted(path)
        try:
            guard.check(self._settings, endpoint.access, dict(scope["headers"]))
            status, headers, body = 200, endpoint.headers, await endpoint.body(scope, receive)
        except Exception as error:
            status, problem = _problem(error)
            headers, body = _JSON + [(b"www-authenticate", b"Bearer")] * (status == 401), _encode(problem)
        seconds = time.perf_counter() - started
        self._metrics.observe((method, path, status), seconds)
        if self._settings.access_log:  # with no query string, which names users
            fields = {"method": method, "path": path, "status": status, "ms": round(1e3 * seconds, 2)}
            log.info("request", extra={"fields": fields})
        return status, headers, body

    def _unrouted(self, path: str) -> tuple[int, asgi.Headers, bytes]:
        if methods := ", ".join(method for method, known in self._endpoints if known == path):
            return 405, [*_JSON, (b"allow", methods.encode())], _encode(Problem(f"{path} takes {methods}."))
        return 404, _JSON, _encode(Problem("There is no such route. /docs lists them."))

    async def _answer(self, route: Route, scope: asgi.Scope, receive: asgi.Receive) -> bytes:
        query = scope["query_string"]
        if route.method != "POST":
            asked = decoding.from_query(query, route.request)
        elif query:
            raise FieldError(None, "A POST takes its options in a JSON body, and not in the query string.")
        else:
            asked = decoding.from_body(await asgi.body_of(receive), route.request)
        edition = await self._live.current()
        if b"," in query or b"%2" in query:
            reads.with_commas_split(edition, asked)
        if isinstance(asked, Recommend):
            return _encode(await self._gathering.recommend(edition, asked))
        result = route.handle(edition, asked)
        if route.writes:
            new = await self._live.write(result)
            self._metrics.entries.labels(route.path).inc(new)
            result = Accepted(new, len(result) - new)
        return _encode(result)

    def _readiness(self) -> bytes:
        """Ready as long as it can list. This needs no key, so the reasons for any trouble are in the log."""
        live = self._live
        store, file = "down" if live.store_error else "up", "refused" if live.model_error else "served"
        return _encode(
            {"status": "ready", "store": store, "model_file": file, "version": live.edition.version}
        )


def _problem(error: Exception) -> tuple[int, Problem]:
    if isinstance(error, FieldError):
        return error.status, Problem(str(error), error.field)
    if isinstance(error, StoreError):
        log.error("A write failed. %s", error)
        return 503, Problem("The event store is out of reach. Send this again later, with the same event_id.")
    if isinstance(error, PenchantError):
        return 400, Problem(str(error))
    log.error("A request failed.", exc_info=error)
    return 500, Problem("The server failed. Its log has the reason.")
