from typing import Annotated, Any

from cyclopts import Parameter

from penchant.cli.arguments import Assignments, Data, Reading, Searching, chosen_model
from penchant.cli.commands.fit import FittedTask, ModelOutput, TunedFor, fit_and_save
lazy import penchant as pc


def tune(
    data: Data,
    /,
    *,
    output: ModelOutput,
    model: str,
    settings: Annotated[Assignments, Parameter(name="--set")] = None,
    task: FittedTask = None,
    repeats: TunedFor = None,
    seed: int = 0,
    searching: Searching = Searching(),
    reading: Reading = Reading(),
) -> None:
    """Search one model's settings, and fit the best.

    Args:
        model: One of those that penchant models lists.
        settings: Options that stay fixed, such as factors=128.
        seed: With --trials, the same seed and data give the same model.
    """

    chosen = chosen_model(model, settings)
    options: dict[str, Any] = searching.options() | {"task": task, "repeats": repeats, "seed": seed}
    fit_and_save(lambda dataset: pc.tune(dataset, chosen, **options), data, output, searching, reading)
