"""A recipe: a model, and all else that `fit` needs to fit it again, as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec

from penchant.data.dataset import Dataset
from penchant.data.read_options import ReadOptions
from penchant.engine.indexing import Recall
from penchant.errors import PenchantError, listed, warn
from penchant.io.read import read_like
from penchant.io.saved_options import differences, spelling_differences
from penchant.models import Model, as_model
from penchant.runtime.files import PathLike, as_path
from penchant.runtime.options import Repeats, Seed, Task, checked

RecipeLike = PathLike | Mapping[str, Any]

_SETTINGS = {
    "task": Task,
    "repeats": Repeats,
    "seed": Seed,
    "index": Literal["exact", "ann"],
    "recall": Recall,
}


@dataclass(frozen=True)
class Recipe:
    model: Model
    task: Task | None
    repeats: Repeats | None
    seed: int | None
    index: Literal["exact", "ann"] | None
    recall: float | None
    read: ReadOptions | None
    """None if the recipe says nothing of reading."""

    @classmethod
    def of(cls, recipe: RecipeLike | Recipe) -> Recipe:
        if isinstance(recipe, Recipe):
            return recipe
        fix = "Make one with `penchant fit --save-recipe FILE`."
        if isinstance(recipe, Mapping):
            options = dict(recipe)
        else:
            try:
                options = msgspec.json.decode(as_path(recipe).read_text("utf-8-sig"), type=dict[str, Any])
            except OSError as error:
                raise PenchantError(f"Cannot open {recipe}: {error.strerror}.") from error
            except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
                raise PenchantError(f"{recipe} is not a recipe ({error}). {fix}") from error
        if "model" not in options:
            raise PenchantError(f"The recipe names no model. {fix}")
        settings = {
            name: checked(name, options.pop(name, None), kind | None)  # type: ignore[operator]
            for name, kind in _SETTINGS.items()
        }
        read = checked("read", options.pop("read", None), dict[str, Any] | None)
        return cls(as_model(options), read=None if read is None else ReadOptions.of(read), **settings)

    def dataset(self, data: Any) -> Dataset:
        """The data as the recipe reads it."""
        if not isinstance(data, Dataset):
            data = read_like(data, self.read or ReadOptions(), {})
        elif self.read is not None:
            data = _conformed(data, self.read)
        self.check_tables(data)
        return data

    def check_tables(self, data: Dataset) -> None:
        """A recipe holds no data, so the tables that its model learnt from must be given again."""
        had = self.read.detected if self.read else {}
        for side, is_used, table in (
            ("item", self.model.uses_features, data.catalogue.table),
            ("user", self.model.reads_user_features, data.users),
        ):
            if side in had and is_used and table is None:
                warn(
                    f"The recipe's model learnt from a table of {side}s, and this fit has none. Give it with "
                    f"--{side}s ({side}s= to read, in Python)."
                )


def _conformed(data: Dataset, wanted: ReadOptions) -> Dataset:
    """A data set takes on the options that need no new reading. Those that it was given come first."""
    used = data.provenance.options
    late = [name for name in ("liked", "item_features", "user_features") if getattr(wanted, name) is not None]
    if data.normalizer is not None and "liked" in late and used.liked is None:
        raise PenchantError("The recipe sets liked, and these ratings were normalised without it.")
    differing = differences(wanted, used)
    if len(data) and (lacking := [name for name in differing if getattr(used, name) is None]):
        raise PenchantError(
            f"The recipe's log was read with {listed(lacking)}, and this data set was not. Give fit the file "
            'itself, or read it with those options. To fit it as it is, take "read" out of the recipe.'
        )
    differing += spelling_differences(wanted, used)
    differing += [
        name
        for name in ("liked", "item_features", "user_features")
        if getattr(used, name) not in (None, getattr(wanted, name))
    ]
    if len(data) and differing:
        warn(f"This data set was read with another {listed(differing)} than the recipe's, and keeps its own.")
    if not (unset := {name: getattr(wanted, name) for name in late if getattr(used, name) is None}):
        return data
    used = replace(used, **unset)
    return replace(
        data,
        provenance=replace(data.provenance, options=used),
        liked=unset.get("liked", data.liked),
        chosen_kinds=used.feature_kinds(),
    )
