"""Starting the workers, once all that could go wrong at the start has been checked."""

import contextlib
import multiprocessing
import os
import socket
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any
lazy import resource

from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels
from msgspec import Meta

from penchant.engine import model_file
from penchant.errors import PenchantError
from penchant.io.events.store import EventStore
from penchant.runtime import progress
from penchant.runtime.options import checked
from penchant.server.monitoring import LOGGING
from penchant.server.settings import Settings
from penchant.server.supervisor import Supervisor
lazy from penchant.server.app import create_app

_GRACE_SECONDS = 20
_MAX_OPEN_FILES = 65_536
_SPARE_FILES = 200


def serve(
    model: Path,
    host: str,
    port: int,
    store: str | None,
    workers: int,
    on_start: Callable[[str], object] | None = None,
    **options: Any,
) -> None:
    """Until a signal stops it. `options` are further `Settings`."""
    port = checked("port", port, Annotated[int, Meta(ge=1, le=65_535)])
    workers = checked("workers", workers, Annotated[int, Meta(ge=1, le=256)])
    store = store or str(model.with_name(f"{model.name.removesuffix('.penchant')}.events.db"))
    settings = Settings(model, store, host=host, **options)
    address = _free_address(host, port)
    with contextlib.ExitStack() as stack:
        if sys.platform == "win32":  # which has one worker, and cannot pass descriptors on a socket
            model_file.load(model)
            event_store = stack.enter_context(contextlib.closing(EventStore(store, create=True)))
        else:
            supervisor = stack.enter_context(contextlib.closing(Supervisor(model, workers)))
            event_store = stack.enter_context(contextlib.closing(EventStore(store, create=True)))
            client = stack.enter_context(supervisor.listening(event_store.database))
            settings = replace(settings, supervisor=client)
        multiprocessing.set_start_method("spawn", force=True)  # Polars' threads do not survive a fork
        server = Granian(
            "penchant",
            address,
            port,
            interface=Interfaces.ASGI,
            workers=workers,
            http=HTTPModes.http1,
            websockets=False,
            backpressure=_connection_limit(),
            log_level=LogLevels.error,
            log_dictconfig=LOGGING,
            respawn_failed_workers=True,
            workers_kill_timeout=_GRACE_SECONDS,
        )
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        progress.note(f"Serving {model} at {url}, with events in {event_store.name}. Ctrl-C stops it.")
        if on_start:
            on_start(url)
        server.serve(target_loader=partial(_application, settings), wrap_loader=False)


def _connection_limit() -> int:
    """For each worker, as many as the system allows, so that stalled ones do not keep others out."""
    if sys.platform == "win32":
        return _MAX_OPEN_FILES

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MAX_OPEN_FILES)
    with contextlib.suppress(ValueError, OSError):  # macOS has a lower limit than it reports
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    files = min(wanted, resource.getrlimit(resource.RLIMIT_NOFILE)[0])
    return max(files - _SPARE_FILES, files // 2)


def _application(settings: Settings) -> Any:

    return create_app(settings)


def _free_address(host: str, port: int) -> str:
    """Workers share their port, so without this check a second server would share it too."""
    family, address = socket.AF_INET6 if ":" in host else socket.AF_INET, (host, port)
    try:
        with socket.create_server(address, family=family) as probe:
            return str(probe.getsockname()[0])
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise PenchantError(
            f"Cannot listen on {host}:{port}: {reason}. Name another --host or --port."
        ) from None
