"""A recipe: a model, its options and `repeats`, as JSON."""

from collections.abc import Mapping
from typing import Any

import msgspec

from penchant.errors import PenchantError
from penchant.files import PathLike, as_path
from penchant.models import Model, as_model
from penchant.options import checked
from penchant.ranking.ranker import Repeats

Recipe = PathLike | Mapping[str, Any]


def read_recipe(recipe: Recipe) -> tuple[Model, Repeats | None]:
    mend = "Make one with `penchant fit --save-recipe FILE`."
    if isinstance(recipe, Mapping):
        options = dict(recipe)
    else:
        try:
            options = msgspec.json.decode(as_path(recipe).read_text("utf-8-sig"), type=dict[str, Any])
        except OSError as error:
            raise PenchantError(f"Cannot open {recipe}: {error.strerror}.") from error
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise PenchantError(f"{recipe} is not a recipe ({error}). {mend}") from error
    if "model" not in options:
        raise PenchantError(f"The recipe names no model. {mend}")
    repeats = checked("repeats", options.pop("repeats", None), Repeats | None)
    return as_model(options), repeats
