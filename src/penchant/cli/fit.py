import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from penchant import progress
from penchant.cli.arguments import MaybeData, Reading, Settings, chosen_model, parsed_settings
from penchant.errors import PenchantError
from penchant.files import writable_path


def fit(
    data: MaybeData = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    model: str | None = None,
    settings: Annotated[Settings, Parameter(name="--set")] = None,
    repeats: Literal["exclude", "allow", "only"] | None = None,
    seed: int = 0,
    start: Path | None = None,
    reading: Reading = Reading(),
) -> None:
    """Fit a model to a file of ratings, purchases or clicks.

    Args:
        output: The model file to write.
        model: One of those that penchant models lists. The default is mf for ratings, otherwise ials.
        settings: The model's options, such as factors=64.
        repeats: What lists do by default with items that a user already has: exclude them, unless
            the model is buy-again.
        seed: The same seed and data give the same model.
        start: An earlier factor model, whose vectors this fit starts from. Its options are the defaults.
    """
    import penchant as pc

    reading.protect([data], writable_path(output))
    earlier, chosen = None if start is None else pc.load(start), None
    if earlier and model in (None, earlier.model.name):
        chosen = replace(earlier.model, **parsed_settings(settings))
    elif model is not None:
        chosen = chosen_model(model, settings)
    elif settings:
        raise PenchantError("--set needs a model to set. Name one with --model.")
    dataset = reading.read(data)
    started = time.perf_counter()
    recommender = pc.fit(dataset, chosen, repeats=repeats, seed=seed, start=earlier)
    seconds = time.perf_counter() - started
    recommender.save(output)
    progress.note(f"Fitted {recommender.model.name} in {seconds:.1f} s, and saved it as {output}.")
