"""Diagnostics: notes on data leakage and input mistakes that would distort a result."""

import numpy as np

from penchant.errors import counted
from penchant.evaluation.list_tables import ListTable
from penchant.evaluation.metrics.formulas import ListMatrix, look_up
from penchant.evaluation.metrics.truth import GroundTruth

_NEARLY_ALL = 0.95


def leaks(truth: GroundTruth, of_lists: bool, of_predictions: bool) -> list[str]:
    """Whether the training set holds test rows."""
    test, training = truth.test, truth.training
    if training is not None and truth.prefixes is not None:
        early = truth.prefixes.overlap_training(training)
        note = (
            f"In {counted(early, 'case')} the query holds training events that came later, which distorts "
            "every figure. Split by time, or leave the last events out."
        )
        if early:
            return [note]
    if training is None or not (of_predictions or (of_lists and truth.repeats != "exclude")):
        return []
    users = training.rows_of(test)[test.log.users]
    is_seen = training.seen.at(users, truth.item_numbers[test.log.items]) > 0
    if of_predictions and is_seen.any():
        rows = counted(int(is_seen.sum()), "test rating")
        return [f"{rows} are of pairs that the model was fitted on, which understates RMSE and MAE."]
    if test.log.times is not None and training.histories.times is not None:
        is_seen &= test.log.times <= training.histories.present
    if is_seen.mean() > _NEARLY_ALL:
        return ["The training set seems to hold the test rows themselves, which inflates every figure."]
    return []


def about_lists(lists: ListTable, lined_up: ListMatrix, truth: GroundTruth) -> list[str]:
    """For another tool's lists."""
    notes, test = [], truth.test
    if without := int(np.count_nonzero(lined_up.max(axis=1) < 0)):
        cause = (
            ", or none with ranks that start at 1"
            if len(lists.places) and lists.places.max() >= len(lists.item_ids)
            else ""
        )
        notes.append(f"{counted(without, 'user')} had no list{cause}, and score 0.")
    users, items = test.log.user_ids.index(lists.user_ids), test.log.item_ids.index(lists.item_ids)
    for noun, found, theirs, codes, ours in (
        ("user", users, lists.user_ids, lists.users, test.user_ids),
        ("item", items, lists.item_ids, lists.items, test.item_ids),
    ):
        if len(codes) and (found < 0).all():
            notes.append(
                f"No {noun} id of the lists is in the test set: the lists have "
                f"{theirs[int(codes[0])]}, and the test set has {ours[0]}."
            )
    if 100 <= len(lists.users) <= 1.1 * len(test):
        some = slice(None, None, len(lists.users) // 1_000 + 1)
        is_tested = test.histories.events.as_ones().at(users[lists.users[some]], items[lists.items[some]])
        if is_tested.mean() > _NEARLY_ALL:
            notes.append(
                "Nearly every listed pair is a test pair. Lists that were chosen among the test "
                "items alone, and not from the whole catalogue, score far too high."
            )
    if truth.training is None:
        notes.append(
            "With no training set, the catalogue is the items of the test set "
            "and the lists, and repeats count."
        )
    elif truth.repeats == "exclude" and (
        again := np.count_nonzero(look_up(lined_up, truth.training.consumed, truth.training_rows))
    ):
        notes.append(
            f"Listed items that the user had in training ({again:,}) are misses, since repeats are excluded."
        )
    return notes
