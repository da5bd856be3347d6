"""Small made-up logs, and ways to look at lists."""

import numpy as np
import polars as pl
import scipy.sparse

import penchant as pc
from penchant.data.sparse import SparseRows


def random_log(users=40, items=30, density=0.3, seed=0):
    """Ratings from 1 to 5 with times. Each user prefers the items of their own parity."""
    rng = np.random.default_rng(seed)
    user, item = np.nonzero(rng.random((users, items)) < density * 2 * np.linspace(0.9, 0.1, items))
    stars = 3.3 + 1.4 * np.where(user % 2 == item % 2, 1, -1) + rng.normal(0, 0.6, len(user))
    return pl.DataFrame(
        {
            "user_id": user + 100,
            "item_id": item + 500,
            "rating": np.round(stars).clip(1, 5),
            "timestamp": 1_700_000_000 + 3_600 * rng.permutation(len(user)),
        }
    )


def rows(entries, *columns):
    return pl.DataFrame(entries, ["user_id", "item_id", *columns], orient="row", strict=False)


def described(log, items=None, **reading):
    """A data set whose items have a title, and are tagged with the first users who liked them."""
    liked = log.filter(pl.col("rating") >= pl.col("rating").mean()) if "rating" in log.columns else log
    fans = (
        liked.filter(pl.col("user_id").rank("dense") <= 100)
        .group_by("item_id")
        .agg(tags=pl.format("u{}", "user_id").sort())
    )
    table = log.select(pl.col("item_id").unique()) if items is None else pl.DataFrame({"item_id": items})
    table = table.join(fans, "item_id", "left").with_columns(title=pl.format("No{}", "item_id"))
    return pc.read(log, items=table, **reading)


def fitted(log, model, **options):
    """With item features, or an order, if the model cannot do without."""
    if model.needs_order and "timestamp" not in log.columns:
        log = pc.read(log, ordered=True)
    return pc.fit(described(log) if model.needs_features else log, model, repeats="exclude", **options)


def lists_of(frame, by="user_id", of="item_id"):
    return {key: part[of].to_list() for (key,), part in frame.group_by(by, maintain_order=True)}


def dense_scores(recommender):
    """Users by items, from the learnt vectors; NaN where the model has none."""
    sides = []
    for table, vectors in (
        (recommender.users, recommender.user_vectors()),
        (recommender.items, recommender.item_vectors()),
    ):
        whole = table.select(pl.first()).join(vectors, table.columns[0], "left", maintain_order="left")
        factors = whole["vector"].to_numpy() if "vector" in whole.columns else np.zeros((whole.height, 0))
        sides.append((factors.astype(float), whole["offset"].to_numpy().astype(float)))
    (users, user_offsets), (items, item_offsets) = sides
    return users @ items.T + user_offsets[:, None] + item_offsets


def hit_rate(recommender, held_out, k=10):
    """The share of held-out pairs that the lists hold."""
    lists = recommender.recommend(held_out["user_id"].unique(), k=k)
    return lists.join(held_out, ["user_id", "item_id"]).height / held_out.height


def rmse(recommender, test):
    frame = test.to_frame() if isinstance(test, pc.Dataset) else test
    errors = recommender.predict(frame)["prediction"] - frame["rating"]
    return float((errors**2).mean() ** 0.5)


def all_scores(recommender):
    """Users by items, from the model's own rows of every list; 0 where the fallback answered."""
    lists = recommender.recommend(k=10**6, repeats="allow").filter(source=recommender.model.name)
    scores = np.zeros((recommender.users.height, recommender.items.height))
    users, items = (
        table.to_series().search_sorted(lists[table.columns[0]])
        for table in (recommender.users, recommender.items)
    )
    scores[users, items] = lists["score"]
    return scores


def sparse(matrix):
    return SparseRows.from_scipy(scipy.sparse.csr_array(matrix.astype(np.float32)))


def random_trees(n_members, count=6):
    """For `Blend`: trees that between them read every fact."""
    rng = np.random.default_rng(0)
    facts = np.resize(rng.permutation(n_members + 7), (count, 7))
    return (
        np.hstack([facts, rng.uniform(-0.5, 1, (count, 7)), rng.normal(0, 0.1, (count, 8))]).round(3).tolist()
    )


def episodes(users=300):
    """Each user watches 4 to 11 of 60 episodes in order, from any of them, and on a day of their own."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(4, 12, users)
    owners = np.repeat(np.arange(users), lengths)
    places = np.concatenate([np.arange(length) for length in lengths])
    items = (rng.integers(0, 60, users)[owners] + places) % 60
    times = 1_700_000_000 + 86_400 * owners + 60 * places
    return pl.DataFrame({"user_id": owners, "item_id": items, "timestamp": times})
