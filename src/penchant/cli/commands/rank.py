from penchant.cli import arguments
from penchant.cli.arguments import Columns, History, ModelFile, Several
from penchant.cli.output import Output
from penchant.runtime.options import Task
lazy import penchant as pc


def rank(
    model: ModelFile,
    /,
    *,
    item: Several,
    user: str | None = None,
    history: History = None,
    task: Task | None = None,
    columns: Columns = None,
    output: Output = Output(),
) -> None:
    """Put your own candidates in one user's order.

    Args:
        item: The candidates.
        user: The user to order them for.
        task: With next, order them as the very next item, by the latest events.
    """

    recommender = pc.load(model)
    basket = arguments.parsed_history(history, recommender.items)
    shown = arguments.shown_columns(columns, recommender.items)
    output.write([recommender.rank(user, item, history=basket, task=task, columns=shown)])
