"""The caption of a result's or a comparison's table."""

from penchant.evaluation.results.comparison import Comparison
from penchant.evaluation.results.result import Result


def caption(outcome: Result | Comparison) -> str:
    """The summary, method and notes that belong with the table."""
    return " ".join([getattr(outcome, "summary", ""), *outcome.settings.describe(), *outcome.notes]).strip()
