"""Files of every released format keep opening, and give the answers that they gave when written.

`python -m tests.store.test_formats NAME` writes a new set of them.
"""

import dataclasses
import json
import sys
from pathlib import Path

import pytest

import penchant as pc
from tests.logs import described, random_log, random_trees

FORMATS = Path(__file__).parent / "formats"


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


def test_every_model_has_such_a_file():
    assert {path.stem for path in FORMATS.glob("*/*.penchant")} >= set(pc.models.REGISTRY)


if __name__ == "__main__":
    folder, scores = FORMATS / sys.argv[1], {}
    folder.mkdir(parents=True)
    data = described(random_log(12, 8, 0.6), users={"user_id": range(100, 112), "age": range(20, 32)})
    for name in sys.argv[2:] or pc.models.REGISTRY:
        model = pc.models.named(name)
        rec = pc.fit(
            data, dataclasses.replace(model(), **({"factors": 2} if "factors" in model.declared() else {}))
        )
        if name == "blend":
            members = {pc.models.ImplicitALS(factors=2): 1, "item-knn": 0.5}
            rec = pc.fit(data, model(members, growth=[0, 0.3], rater="bias", trees=random_trees(2)))
        if name == "mf":
            rec = rec.with_index("ann", recall=1)
        rec.save(folder / f"{name}.penchant")
        scores[name] = {key: round(score, 5) for key, score in scores_of(rec).items()}
    (folder / "scores.json").write_text(json.dumps(scores) + "\n")
