"""A snapshot of what a model file holds, so that no change to the format is an accident.

If this fails, add a step to `migrations.py`, unless the change is a new field with a default or a new type.
Then run `python -m tests.engine.test_schema` to write the snapshot again.
"""

import dataclasses
import json
import typing
from pathlib import Path

from penchant.engine.artifact import ModelArtifact
from penchant.engine.migrations import FORMAT_VERSION
from penchant.engine.model_file import field_types, tagged_types
from penchant.models.base import Fitted, Model

SNAPSHOT = Path(__file__).with_name("schema.json")


def described(kind):
    """A type as the file sees it: with field names, and without class names."""
    if kind in (Model, Fitted):
        return "model" if kind is Model else "fitted"
    if dataclasses.is_dataclass(kind):
        return "{" + ", ".join(f"{name}: {described(part)}" for name, part in field_types(kind).items()) + "}"
    if arguments := typing.get_args(kind):
        return f"{typing.get_origin(kind).__name__}[{', '.join(map(described, arguments))}]"
    return getattr(kind, "__name__", repr(kind))


def schema():
    types = {
        f"{described(base)} {tag}": kind
        for base in (Model, Fitted)
        for tag, kind in tagged_types(base).items()
    }
    return {"format": FORMAT_VERSION} | {
        f"{tag}.{name}": described(part)
        for tag, kind in sorted((types | {"artifact": ModelArtifact}).items())
        for name, part in field_types(kind).items()
    }


def test_the_schema_is_that_of_the_snapshot():
    assert schema() == json.loads(SNAPSHOT.read_text())


if __name__ == "__main__":
    SNAPSHOT.write_text(json.dumps(schema(), indent=0) + "\n")
