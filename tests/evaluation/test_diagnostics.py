import polars as pl
import pytest

import penchant as pc
from tests.logs import random_log

LOG = random_log(200, 40)
TRAIN, TEST = pc.split.by_time(LOG, 0.2)


def notes_of(*arguments, **options):
    return " ".join(pc.evaluate(*arguments, **options).notes)


def test_scores_of_the_test_pairs_alone_are_pointed_out():
    rec = pc.fit(TRAIN)
    assert "Nearly every listed pair" in notes_of(rec.predict(TEST).rename({"prediction": "score"}), TEST)
    assert "Nearly every listed pair" not in notes_of(rec.recommend(k=2), TEST)


def test_a_model_fitted_on_the_test_rows_is_pointed_out():
    events = LOG.drop("rating")
    train, test = pc.split.by_time(events, 0.2)
    assert "hold the test rows" in notes_of(pc.fit(events, "buy-again"), test)
    bought_again = train.to_frame().with_columns(pl.col("timestamp").dt.offset_by("2y"))
    assert "hold the test rows" not in notes_of(pc.fit(train, "buy-again"), bought_again)
    assert "understates RMSE" in notes_of(pc.fit(LOG).predict(TEST), TEST, train=LOG)


@pytest.mark.parametrize("column", ["rank", "score"])
def test_rows_written_twice_count_once(column):
    lists = pc.fit(TRAIN).recommend().select("user_id", "item_id", column)
    assert dict(pc.evaluate(pl.concat([lists, lists]), TEST)) == dict(pc.evaluate(lists, TEST))


def test_two_predictions_for_one_pair_must_agree():
    predicted = pc.fit(TRAIN).predict(TEST)
    assert pc.evaluate(pl.concat([predicted] * 2), TEST)["rmse"] == pc.evaluate(predicted, TEST)["rmse"]
    with pytest.raises(pc.PenchantError, match="two different predictions"):
        pc.evaluate(pl.concat([predicted, predicted.with_columns(pl.col("prediction") - 1)]), TEST)


def test_buy_again_lists_repeats_by_default_and_compare_says_when_it_cannot():
    assert pc.fit(LOG, "buy-again").recommend(101, k=1)["source"][0] == "buy-again"
    assert "--repeats allow" in " ".join(str(pc.compare(LOG, ["buy-again"])).split())


def test_folds_may_come_as_a_tuple_and_any_accuracy_may_rank():
    board = pc.compare(LOG, ["bias"], splits=tuple(pc.split.k_fold(LOG, 2)), metric="dcg")
    assert board.metric == "dcg@10"
