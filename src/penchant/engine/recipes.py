"""A recipe: the settings of a fit, as JSON, to fit again with no search."""

import json
import re
from typing import Any

from penchant.data.read_options import ReadOptions
from penchant.engine.artifact import ModelArtifact
from penchant.runtime.files import PathLike, write_bytes


def recipe_of(artifact: ModelArtifact) -> dict[str, Any]:
    recipe = artifact.ranker.model.to_dict() | {"repeats": artifact.repeats, "seed": artifact.seed}
    if artifact.task != "period":
        recipe["task"] = artifact.task
    if index := artifact.ranker.index:
        recipe |= {"index": "ann", "recall": index.target}
    # A file that records nothing of reading may have been read with options all the same.
    read = artifact.read_options
    return recipe | ({"read": read.to_dict()} if read != ReadOptions() else {})


def save(recipe: dict[str, Any], path: PathLike) -> None:
    text = json.dumps(recipe, indent=2)
    text = re.sub(r"(?<=\s)\[\n[-+\d\s.,e]+\]", lambda numbers: json.dumps(json.loads(numbers[0])), text)
    write_bytes(path, f"{text}\n".encode())
