"""The optional parts, and what to install when one is missing."""

from importlib.util import find_spec

from penchant.errors import PenchantError

_EXTRAS = {
    "serve": ("Serving, and reading an event store,", ("granian", "prometheus_client", "sqlalchemy")),
    "postgres": ("A PostgreSQL store", ("psycopg",)),
    "ann": ("Approximate search", ("faiss",)),
    "delta": ("A Delta table", ("deltalake",)),
    "spark": ("Spark", ("pyspark", "pyarrow", "pandas")),
}


def require(extra: str) -> None:
    purpose, modules = _EXTRAS[extra]
    if not all(map(find_spec, modules)):
        raise PenchantError(
            f"{purpose} needs the extra [{extra}]. In Penchant's folder, run: pip install '.[{extra}]'"
        )
