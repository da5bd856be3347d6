from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from penchant.cli.arguments import Cutoffs, MeasuredTask, Reading, Repeats
from penchant.cli.output import Output
lazy import penchant as pc


def evaluate(
    subject: Annotated[str, Parameter(name="MODEL_OR_LISTS")],
    test: str,
    /,
    *,
    task: MeasuredTask = None,
    k: Cutoffs = (10,),
    train: str | None = None,
    metrics: Annotated[list[str] | None, Parameter(consume_multiple=True, metavar="NAME...")] = None,
    repeats: Repeats = None,
    graded: bool = False,
    diversity: float = 0,
    novelty: float = 0,
    per_user: Path | None = None,
    reading: Reading = Reading(),
    output: Output = Output(),
) -> None:
    """Measure a model, or another tool's lists, on a test set.

    Args:
        subject: A model file, or a table with a user, an item, and a rank, a score or a prediction.
        test: The test set.
        train: For a table, the training set. A model carries its own.
        metrics: Such as ndcg recall coverage. The default is all that apply.
        graded: Give NDCG each relevant item's rating, or the logarithm of its weight.
        diversity: For a model, the dial of that name in its lists.
        novelty: Likewise.
        per_user: Also write each user's values to this file.
    """

    each_user = Output(output=per_user)
    for target in (output, each_user):
        target.check()
        reading.protect([subject, test, train], target.output)
    held_out, training = reading.read(test), None if train is None else reading.read(train)
    names = None if metrics is None else ",".join(metrics).split(",")
    options: dict[str, Any] = {
        "task": task,
        "repeats": repeats,
        "graded": graded,
        "diversity": diversity,
        "novelty": novelty,
    }
    result = pc.evaluate(subject, held_out, k, train=training, metrics=names, **options)
    output.report(result)
    if per_user is not None:
        each_user.write([result.per_user])
