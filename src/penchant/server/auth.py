"""Who may ask what."""

import hmac
from collections.abc import Mapping
from typing import Literal

from penchant.server.schemas import FieldError
from penchant.server.settings import Settings, is_loopback

Access = Literal["open", "read", "write"]


def check(settings: Settings, access: Access, headers: Mapping[bytes, bytes]) -> None:
    if access == "open":
        return None
    if settings.read_key is None and settings.write_key is None:
        return _check_origin(headers)
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    given = headers.get(b"x-api-key") or (token.strip() if scheme.lower() == b"bearer" else b"")
    reads, writes = (
        key is not None and hmac.compare_digest(given, key.encode())
        for key in (settings.read_key, settings.write_key)
    )
    if not (reads or writes):
        raise FieldError("Authorization", "This needs an API key, as `Authorization: Bearer KEY`.", 401)
    if access == "write" and not writes:
        raise FieldError("Authorization", "This key only reads. Writing needs PENCHANT_WRITE_KEY.", 403)
    return None


def _check_origin(headers: Mapping[bytes, bytes]) -> None:
    """With no key, any page in a browser on this machine could ask, also under a name that it points here."""
    host = headers.get(b"host", b"localhost").decode("latin-1")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if name != "127.0.0.1" and not is_loopback(name):
        raise FieldError("Host", "With no API key, this server answers only as localhost. Set a key.", 403)
    origin = headers.get(b"origin")
    is_foreign = origin is not None and origin.decode("latin-1") != f"http://{host}"
    if is_foreign or headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin"):
        raise FieldError("Origin", "A page from another origin may not use this server.", 403)
