from typing import Annotated

from cyclopts import Parameter

from penchant.cli.arguments import ModelFile
from penchant.runtime import extras
lazy from penchant.server import running


def serve(
    model: ModelFile,
    /,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    store: Annotated[str | None, Parameter(env_var="PENCHANT_STORE")] = None,
    workers: int = 1,
    read_key: Annotated[str | None, Parameter(env_var="PENCHANT_READ_KEY")] = None,
    write_key: Annotated[str | None, Parameter(env_var="PENCHANT_WRITE_KEY")] = None,
    access_log: Annotated[bool, Parameter(show_default=False)] = False,
) -> None:
    """Answer over HTTP, and learn from each event. Replacing the model file switches to it.

    Args:
        host: The address to listen on. Any but loopback needs a key.
        port: The port.
        store: Where events go: an SQLite file, by default beside the model, or postgresql://...
        workers: How many processes answer. They share the model's memory.
        read_key: The API key for lists. Set it in the environment, where other users cannot see it.
        write_key: The API key for events, items and forgetting. It also reads.
        access_log: Log each request.
    """
    extras.require("serve")

    running.serve(
        model, host, port, store, workers, read_key=read_key, write_key=write_key, access_log=access_log
    )
