from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from penchant.cli.arguments import Cutoffs, Data, MeasuredTask, Reading, Splitting, chosen_model
from penchant.cli.output import Output
from penchant.errors import PenchantError
from penchant.runtime import progress
from penchant.runtime.files import writable_path
lazy import penchant as pc
lazy from penchant.evaluation.tasks import default_task


def compare(
    data: Data,
    /,
    *,
    models: Annotated[
        list[str] | None, Parameter(alias="--model", consume_multiple=True, metavar="NAME...")
    ] = None,
    task: MeasuredTask = None,
    report: Path | None = None,
    k: Cutoffs = (10,),
    metric: str = "ndcg",
    repeats: Literal["exclude", "allow", "only"] = "exclude",
    graded: bool = False,
    test_file: str | None = None,
    splitting: Splitting = Splitting(),
    reading: Reading = Reading(),
    output: Output = Output(),
) -> None:
    """Fit and measure several models, beside popularity and trending.

    Args:
        models: Each as NAME or NAME:OPTION=VALUE,OPTION=VALUE. The default is all that suit the data.
        report: Write a report to this HTML file.
        metric: What ranks the models, at the first k.
        repeats: Whether items that a user had in training may be listed, and count.
        graded: Give NDCG each relevant item's rating, or the logarithm of its weight.
        test_file: A test set of your own, with DATA as the training set.
    """

    output.check()
    for target in (output.output, report and writable_path(report)):
        reading.protect([data, test_file], target)
    if test_file is not None and splitting != Splitting(seed=splitting.seed):
        raise PenchantError(
            "With --test-file the data is already split. Leave the options for splitting out."
        )
    entries = [part for entry in models or () for part in ([entry] if ":" in entry else entry.split(","))]
    named = [entry.partition(":") for entry in entries]
    chosen = [chosen_model(name, [settings]) if settings else name for name, _, settings in named]
    dataset = reading.read(data)
    options: dict[str, Any] = {"metric": metric, "repeats": repeats, "graded": graded, "seed": splitting.seed}
    task = task or default_task(dataset)
    if test_file is not None:
        options["test"] = reading.read(test_file)
    elif task == "next" and splitting.by is None and splitting.known is None:
        options |= {"test": splitting.test, "folds": 1 if splitting.folds is None else splitting.folds}
    else:
        options["splits"] = splitting.apply(dataset)
    board = pc.compare(dataset, chosen or None, k, task=task, **options)
    output.report(board)
    if report is not None:
        board.to_html(report)
        progress.note(f"Wrote the report to {report}.")
