"""The benchmark's data as Parquet files, made on first use."""

import functools
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

import penchant as pc
from benchmarks.harness import WORK, MissingDataError
from benchmarks.synthetic import SHAPES, synthetic_log


def kept(name: str, make: Callable[[], pl.DataFrame]) -> Path:
    path = WORK / "data" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        pc.write(make(), path)
    return path


def real(name: str) -> Path:
    path = Path(os.environ.get("PENCHANT_TEST_DATA", "")) / name
    if not path.exists():
        raise MissingDataError(
            f"set PENCHANT_TEST_DATA to a folder that holds {name} (see docs/development.md)"
        )
    return path


def synthetic(shape: str) -> Path:
    return kept(f"{shape}.parquet", lambda: synthetic_log(SHAPES[shape]))


def _nine_to_one(name: str, whole: Callable[[], pl.DataFrame]) -> tuple[Path, Path]:
    def part(trains: bool) -> pl.DataFrame:
        log = whole()
        return log.filter((np.random.default_rng(0).random(log.height) < 0.9) == trains)

    return kept(f"{name}-train.parquet", lambda: part(True)), kept(
        f"{name}-test.parquet", lambda: part(False)
    )


def events(shape: str) -> tuple[Path, Path]:
    """A synthetic log with each row as one event, split 90/10 at random."""
    return _nine_to_one(shape, lambda: pl.read_parquet(synthetic(shape), columns=["user_id", "item_id"]))


def movielens_1m() -> tuple[Path, Path]:
    return _nine_to_one("ml-1m", lambda: pc.read(real("ml-1m/ratings.dat")).to_frame().cast(pl.Int64))


def movielens_100k_folds() -> list[tuple[Path, Path]]:
    def part(name: str) -> Path:
        return kept(f"{name}.parquet", lambda: pc.read(real(f"ml-100k/{name}")).to_frame())

    return [(part(f"u{fold}.base"), part(f"u{fold}.test")) for fold in range(1, 6)]


def fixed_split(name: str) -> tuple[Path, Path]:
    return real(f"{name}/train.parquet"), real(f"{name}/test.parquet")


def online_retail() -> pc.Dataset:
    return pc.read(real("online-retail/online-retail.csv.gz"), basket=False)


def _last_left_out(name: str, whole: Callable[[], pc.Dataset]) -> tuple[Path, Path]:
    split = functools.cache(lambda: pc.split.leave_last(whole()))
    return (
        kept(f"{name}-train.parquet", lambda: split().train.to_frame()),
        kept(f"{name}-test.parquet", lambda: split().test.to_frame()),
    )


def amazon_beauty() -> tuple[Path, Path]:
    """Ids alone, in the order of the rows, with each user's last event for testing."""
    path = real("amazon-beauty/events.parquet")
    return _last_left_out("amazon-beauty", lambda: pc.read(path, time=False, ordered=True))


def movielens_1m_timed() -> tuple[Path, Path]:
    """Every rating is an event, with each user's last for testing."""
    path = real("ml-1m-timed/ratings.dat.gz")
    return _last_left_out("ml-1m-timed", lambda: pc.read(path, rating=False, time=4))


def sessions(name: str) -> tuple[Path, Path]:
    """The published test rows are each prefix of each test session, the longest first. This joins them."""
    train, cases = fixed_split(name)

    def test_sessions() -> pl.DataFrame:
        rows = pl.read_parquet(cases).with_columns(item_id=pl.concat_list("history", "next"))
        whole = rows.filter(pl.col("item_id").ne_missing(pl.col("history").shift()))
        assert whole["history"].list.len().sum() == rows.height
        first = pl.read_parquet(train)["session_id"].max() + 1
        return whole.select(session_id=first + pl.int_range(pl.len()), item_id="item_id").explode("item_id")

    return train, kept(f"{name}-test.parquet", test_sessions)
