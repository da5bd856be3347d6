"""The application: routing, errors, probes and pages."""

import asyncio
import logging
import multiprocessing
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib.resources import files
from typing import Any, NamedTuple

import msgspec

from penchant.errors import PenchantError
from penchant.io.events.database import StoreError
from penchant.server import asgi, auth, decoding, openapi, reads
from penchant.server.micro_batching import MicroBatcher
from penchant.server.model_manager import ModelManager
from penchant.server.monitoring import Metrics
from penchant.server.routes import ROUTES, Route
from penchant.server.schemas import Accepted, FieldError, Problem
from penchant.server.settings import Settings

_PAGE_POLICY = (
    b"default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_STATIC = {
    "/": ("console.html", "text/html"),
    "/console.js": ("console.js", "text/javascript"),
    "/style.css": ("style.css", "text/css"),
}
_TICK_SECONDS = 0.25
_ERROR_HEADERS = {401: [(b"www-authenticate", b"Bearer")], 408: [(b"connection", b"close")]}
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
    access: auth.Access


def _plain(
    make: Callable[[], bytes], headers: asgi.Headers = _JSON, access: auth.Access = "open"
) -> _Endpoint:
    async def body(*_: object) -> bytes:
        return make()

    return _Endpoint(body, headers, access)


class _NotReadyError(Exception):
    """Carries the body of a failing readiness probe."""


def create_app(settings: Settings) -> asgi.App:
    return _Service(settings).app()


def _exit_with_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None and not parent.is_alive():
        signal.raise_signal(signal.SIGTERM)


class _Service:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._batcher, spec = settings, MicroBatcher(), openapi.document()
        pages = {
            path: _plain(partial(bytes, (files(__package__) / "static" / name).read_bytes()), _headers(kind))
            for path, (name, kind) in _STATIC.items()
        }
        pages |= {
            "/docs": _plain(openapi.page(spec).encode, _headers("text/html")),
            "/openapi.json": _plain(partial(_encode, spec)),
            "/healthz": _plain(partial(_encode, {"status": "alive"})),
            "/readyz": _Endpoint(self._readiness, _JSON, "open"),
            "/metrics": _plain(lambda: self._metrics.text(), _headers("text/plain; version=0.0.4"), "read"),
        }
        self._endpoints = {(method, path): page for path, page in pages.items() for method in ("GET", "HEAD")}
        for route in ROUTES:
            endpoint = _Endpoint(partial(self._answer, route), _JSON, "write" if route.writes else "read")
            self._endpoints[route.method, route.path] = endpoint
        self._metrics: Metrics = Metrics(list(self._endpoints), settings.supervisor)
        self._manager: ModelManager | None = None
        self._start_error = ""
        # Until it listens, the other workers get this one's share of connections.
        while not self._start() and settings.supervisor and settings.supervisor.is_serving():
            time.sleep(_TICK_SECONDS)
            _exit_with_parent()

    def _start(self) -> bool:
        """Only the store says who was forgotten, so a worker answers nothing before it has read it."""
        try:
            self._manager = ModelManager(self._settings, self._metrics)
        except PenchantError as error:
            if str(error) != self._start_error:
                log.error("This worker waits for its store and model. %s", error)
            self._start_error = str(error)
            self._metrics.set_store_up(False)
            return False
        if self._settings.supervisor:
            self._settings.supervisor.announce()
        return True

    def app(self) -> asgi.App:
        return asgi.application(self._respond, self._watching)

    @asynccontextmanager
    async def _watching(self) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(self._watch_store()), asyncio.create_task(self._watch_parent())]
        yield
        for task in tasks:
            task.cancel()
        if self._manager is not None:
            self._manager.close()

    async def _watch_store(self) -> None:
        while self._manager is None:
            await asyncio.sleep(_TICK_SECONDS)
            await asyncio.to_thread(self._start)
        await self._manager.watch()

    async def _watch_parent(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            _exit_with_parent()

    async def _respond(self, scope: asgi.Scope, receive: asgi.Receive) -> tuple[int, asgi.Headers, bytes]:
        started, method, path = time.perf_counter(), scope["method"], scope["path"].rstrip("/") or "/"
        if (endpoint := self._endpoints.get((method, path))) is None:
            return self._unrouted(path)
        try:
            auth.check(self._settings, endpoint.access, dict(scope["headers"]))
            status, headers, body = 200, endpoint.headers, await endpoint.body(scope, receive)
        except _NotReadyError as error:
            status, headers, body = 503, _JSON, error.args[0]
        except Exception as error:
            status, problem = _problem(error)
            headers, body = _JSON + _ERROR_HEADERS.get(status, []), _encode(problem)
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
        asked: Any
        if (manager := self._manager) is None:
            raise FieldError(None, "The event store is out of reach. Send this again later.", 503)
        if route.method != "POST":
            state = await manager.current()
            asked = decoding.from_query(query, route.request, partial(reads.are_names, state))
        elif query:
            raise FieldError(None, "A POST takes its options in a JSON body, and not in the query string.")
        else:
            asked = decoding.from_body(await asgi.body_of(receive), route.request)
            state = await manager.current()
        if route.handle is None:
            return _encode(await self._batcher.recommend(state, asked))
        result = route.handle(state, asked)
        if route.writes:
            new = await manager.write(result)
            self._metrics.count_entries(route.path, new)
            result = Accepted(new, len(result) - new)
        return _encode(result)

    async def _readiness(self, *_: object) -> bytes:
        """This needs no key, so the reasons for any trouble are in the log."""
        if (manager := self._manager) is None:
            raise _NotReadyError(_encode({"status": "not ready", "store": "down"}))
        await manager.check()
        report = {
            "status": "ready" if manager.is_ready else "not ready",
            "store": "down" if manager.store_error else "read-only" if manager.write_error else "up",
            "model_file": "refused" if manager.model_error else "served",
            "version": manager.state.version,
        }
        if not manager.is_ready:
            raise _NotReadyError(_encode(report))
        return _encode(report)


def _problem(error: Exception) -> tuple[int, Problem]:
    if isinstance(error, FieldError):
        return error.status, Problem(str(error), error.field)
    if isinstance(error, StoreError):
        log.error("A write failed. %s", error)
        return 503, Problem("The event store takes no writes now. Send this again, with the same event_id.")
    if isinstance(error, PenchantError):
        return 400, Problem(str(error), error.field)
    log.error("A request failed.", exc_info=error)
    return 500, Problem("The server failed. Its log has the reason.")
