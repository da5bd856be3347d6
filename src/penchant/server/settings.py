"""What a server is started with."""

import ipaddress
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from penchant.errors import PenchantError
from penchant.server.supervisor import SupervisorClient

_SHORTEST_KEY = 16


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Settings:
    model: Path
    store: str = field(repr=False)
    _: KW_ONLY
    supervisor: SupervisorClient | None = None
    """Without one, the worker is alone: it makes the store, and keeps the model and metrics to itself."""
    host: str = "127.0.0.1"
    read_key: str | None = field(default=None, repr=False)
    write_key: str | None = field(default=None, repr=False)
    access_log: bool = False

    def __post_init__(self) -> None:
        keys = [key for key in (self.read_key, self.write_key) if key is not None]
        if not keys and not is_loopback(self.host):
            raise PenchantError(
                f"Other machines can reach {self.host}, so it needs an API key. Set PENCHANT_READ_KEY and "
                "PENCHANT_WRITE_KEY, or leave --host out."
            )
        if not all(len(key) >= _SHORTEST_KEY and key.isascii() and key.split() == [key] for key in keys):
            raise PenchantError(
                f"An API key needs {_SHORTEST_KEY} or more ASCII characters, and no spaces. Make one with: "
                "python -c 'import secrets; print(secrets.token_hex())'"
            )
        if len(set(keys)) < len(keys):
            raise PenchantError("The read key is the write key, so every reader could write. Give two keys.")
