"""The little of ASGI that a few fixed routes need. A framework here would cost more than a list does."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from penchant.server.schemas import MAX_BYTES, FieldError

BODY_SECONDS = 10.0
_MIN_BYTES_PER_SECOND = 10_000

Scope = Mapping[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]
Headers = list[tuple[bytes, bytes]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]


def application(
    respond: Callable[[Scope, Receive], Awaitable[tuple[int, Headers, bytes]]],
    lifespan: Callable[[], AbstractAsyncContextManager[None]],
) -> App:
    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            status, headers, body = await respond(scope, receive)
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": body})
        elif scope["type"] == "lifespan":
            await receive()
            async with lifespan():
                await send({"type": "lifespan.startup.complete"})
                await receive()
            await send({"type": "lifespan.shutdown.complete"})

    return app


async def body_of(receive: Receive) -> bytes:
    """A body times out when it pauses for too long, or trickles."""
    body, clock = bytearray(), asyncio.get_running_loop().time
    started = clock()
    try:
        async with asyncio.timeout_at(started + BODY_SECONDS) as limit:
            while (message := await receive())["type"] == "http.request":
                body += message.get("body", b"")
                if len(body) > MAX_BYTES:
                    raise FieldError(
                        "body", f"The body may have up to {MAX_BYTES:,} bytes. Send it in parts.", 413
                    )
                if not message.get("more_body"):
                    return bytes(body)
                limit.reschedule(min(clock(), started + len(body) / _MIN_BYTES_PER_SECOND) + BODY_SECONDS)
    except TimeoutError:
        raise FieldError("body", f"The body stalled after {len(body):,} bytes. Send it again.", 408) from None
    raise FieldError("body", "The connection closed before the body ended.")
