"""Model files and recipes of every released format keep opening, and give the answers that they gave then.

`python -m tests.engine.test_formats FOLDER [MODEL...]` writes a new set of them.
"""

import json
import sys
from pathlib import Path

import pytest

import penchant as pc
from tests.logs import described, random_log, random_trees

FORMATS = Path(__file__).parent / "formats"


def training_data():
    return described(random_log(12, 8, 0.6), users={"user_id": range(100, 112), "age": range(20, 32)})


def scores_of(rec):
    """The score for each (question, item), so that the order of near ties does not matter."""
    updated = rec.update({"user": [1, 1], "item": [500, 501], "rating": [5, 1], "time": [1_700_500_000] * 2})
    answers = {
        "user": rec.recommend(101, k=20, repeats="allow"),
        "visitor": rec.recommend(history={500: 5, 503: 1}, k=20),
        "similar": rec.similar(500, k=20),
        "updated": updated.recommend(1, k=20),
        "predicted": rec.predict([(101, 504)]).rename({"prediction": "score"}),
    }
    return {
        f"{name} {item}": score
        for name, frame in answers.items()
        for item, score in frame.select("item_id", "score").iter_rows()
    }


@pytest.mark.parametrize(
    "path", sorted(FORMATS.glob("*/*.penchant")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_an_old_file_gives_its_old_answers(path):
    expected = json.loads((path.parent / "scores.json").read_text())[path.stem]
    assert scores_of(pc.load(path)) == pytest.approx(expected, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize(
    "path", sorted(FORMATS.glob("*/*.recipe.json")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_an_old_recipe_fits_the_same_model(path):
    expected = json.loads((path.parent / "scores.json").read_text())[path.name.split(".")[0]]
    assert scores_of(pc.fit(training_data(), recipe=path)) == pytest.approx(expected, rel=1e-2, abs=1e-2)


def test_an_old_file_keeps_its_read_options_feedback_and_verdict():
    rec = pc.load(FORMATS / "1" / "chosen.penchant")
    assert rec.read_options == {"prefer": "rating>3", "rating": False}
    assert rec.feedback.filter(item_id=500).row(0) == (500, 3, 1)
    assert rec.verdict
    assert rec.leaderboard.height > 1


def test_every_model_has_such_a_file():
    assert {path.stem for path in FORMATS.glob("*/*.penchant")} >= set(pc.models.REGISTRY)


def examples(names):
    data = training_data()
    for name in names or pc.models.REGISTRY:
        model = pc.models.named(name)
        yield name, pc.fit(data, model(**({"factors": 2} if "factors" in model.declared() else {})))
    if not names:
        members = {pc.models.ImplicitALS(factors=2): 1, "item-knn": 0.5}
        blend = pc.models.Blend(members, growth=[0, 0.3], rater="bias", trees=random_trees(2))
        yield "trees", pc.fit(data, blend)
        yield "index", pc.fit(data, pc.models.MatrixFactorization(factors=2)).with_index("ann", recall=1)


if __name__ == "__main__":
    folder, scores = FORMATS / sys.argv[1], {}
    folder.mkdir(parents=True)
    for name, rec in examples(sys.argv[2:]):
        rec.save(folder / f"{name}.penchant")
        rec.save_recipe(folder / f"{name}.recipe.json")
        scores[name] = scores_of(rec)
    if not sys.argv[2:]:
        chosen = pc.fit(pc.read(random_log(600, 12, 0.4), prefer="rating>3"), budget=3).observe(
            {500: 3}, [500]
        )
        chosen.save(folder / "chosen.penchant")
        scores["chosen"] = scores_of(chosen)
    rounded = {name: {key: round(score, 5) for key, score in one.items()} for name, one in scores.items()}
    (folder / "scores.json").write_text(json.dumps(rounded) + "\n")
