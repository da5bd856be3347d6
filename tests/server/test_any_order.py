"""Seeded walks through all that can happen to a deployment, against a record of what was acknowledged."""

import contextlib
import itertools
import random
import sqlite3
import subprocess
import time
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
import pytest

import penchant as pc
from penchant.io.events.store import Entry, EventStore
from tests.server.conftest import eventually, listed, send

USERS = [f"customer-{letter * 8}" for letter in "abcdef"]
ITEMS = list(range(1, 9))
LATER_ITEMS = [20, 21, "X1", "undefined"]
LONG_AGO = 1_600_000_000


@dataclass(frozen=True)
class ModelFile:
    rec: pc.Recommender
    rows: tuple
    """From logs, as (user, item, weight, time)."""
    stock: dict
    table_step: int


def frame(rows):
    return pl.DataFrame(list(rows), ["user_id", "item_id", "weight", "timestamp"], orient="row")


class Walk:
    def __init__(self, seed, name, model, store, start):
        self.random, self.name, self.model, self.store, self.start = (
            random.Random(seed),
            name,
            model,
            store,
            start,
        )
        self.serial, self.step = itertools.count(1), 0
        self.posted, self.posted_stock, self.forgotten, self.sent = [], {}, set(), []
        self.log = [self.row(user, item) for user in USERS for item in self.random.sample(ITEMS, 3)]
        self.last_batch = None
        self.write_table()
        rec = pc.fit(pc.read(frame(self.log), items=self.table), name)
        self.files = [ModelFile(rec, tuple(self.log), self.stock, self.table_step)]
        self.served = self.files[0]
        rec.save(model)
        self.client, self.stop = start()

    def row(self, user, item):
        """The weight is unique, and so shows which event is lost or doubled."""
        serial = next(self.serial)
        return user, item, serial, LONG_AGO + serial

    def write_table(self):
        self.stock, self.table_step = {item: self.random.random() < 0.5 for item in ITEMS}, self.step
        self.table = self.model.with_name("items.csv")
        time.sleep(0.02)  # a file's time comes from a coarser clock
        pl.DataFrame({"item_id": ITEMS, "in_stock": list(self.stock.values())}).write_csv(self.table)

    def post_events(self):
        rows = [
            self.row(self.random.choice(USERS), self.random.choice(ITEMS + LATER_ITEMS))
            for _ in range(self.random.randint(1, 4))
        ]
        events = [dict(zip(("user_id", "item_id", "weight", "timestamp"), row, strict=True)) for row in rows]
        if self.random.random() < 0.5:
            events = [event | {"event_id": f"{event['user_id']}/{event['weight']}"} for event in events]
            self.sent += events
        assert send(self.client, *events)["accepted"] == len(rows)
        self.posted += rows

    def retry_event(self):
        if self.sent:
            assert send(self.client, self.random.choice(self.sent)) == {"accepted": 0, "duplicates": 1}

    def post_item(self):
        item, value = self.random.choice([*ITEMS, *ITEMS, 20, "X1"]), self.random.random() < 0.5
        response = self.client.post("/v1/items", json={"items": [{"item_id": item, "in_stock": value}]})
        assert response.status_code == 200
        self.posted_stock[item] = value, self.step

    def forget(self):
        user = self.random.choice(USERS[:4])
        assert self.client.delete("/v1/users", params={"user": user}).status_code == 200
        self.forgotten.add(user)
        self.posted = [row for row in self.posted if row[0] != user]
        for path in self.model.parent.glob("*.events.db*"):
            assert user.encode() not in read_elsewhere(path)

    def restart(self):
        self.stop()
        self.client, self.stop = self.start()

    def update_from_store(self):
        self.publish(replace(self.served, rec=self.served.rec.update(store=self.store)), has_read_store=True)

    def update_from_rows(self):
        self.last_batch = [self.row(self.random.choice(USERS), self.random.choice(ITEMS)) for _ in range(3)]
        self.log += self.last_batch
        self.retry_update()

    def retry_update(self):
        if self.last_batch:
            store = self.random.choice([None, self.store])
            with warnings.catch_warnings(action="ignore", category=pc.PenchantWarning):
                rec = self.served.rec.update(frame(self.last_batch), store=store)
            rows = tuple(dict.fromkeys([*self.served.rows, *self.last_batch]))
            self.publish(replace(self.served, rec=rec, rows=rows), has_read_store=bool(store))

    def update_from_table(self):
        self.write_table()
        store = self.random.choice([None, self.store])
        rec = self.served.rec.update(items=self.table, store=store)
        self.publish(
            ModelFile(rec, self.served.rows, self.stock, self.table_step), has_read_store=bool(store)
        )

    def update_from_a_copy(self):
        copy = self.model.with_name(f"staging-{self.step}.db")
        with (
            contextlib.closing(sqlite3.connect(self.store)) as old,
            contextlib.closing(sqlite3.connect(copy)) as new,
        ):
            old.backup(new)
        with contextlib.closing(EventStore(copy)) as journal:
            journal.append([[Entry(0, "event", "tester", "1", time=LONG_AGO * 10**9)] * 8])
        rec = self.served.rec.update(store=copy)
        self.post_events()
        self.forget()
        self.publish(replace(self.served, rec=rec), has_read_store=False)

    def refit(self):
        store = self.random.choice([None, self.store, self.store])
        rec = pc.fit(pc.read(frame(self.log), items=self.table, store=store), self.name)
        self.publish(ModelFile(rec, tuple(self.log), self.stock, self.table_step), has_read_store=bool(store))

    def roll_back(self):
        self.publish(self.random.choice(self.files), has_read_store=False)

    def publish(self, file, has_read_store):
        before = self.client.get("/readyz").json()["version"]
        file.rec.save(self.model)
        self.files.append(replace(file, rec=pc.load(self.model)))
        self.served = self.files[-1]
        eventually(lambda: self.client.get("/readyz").json()["version"] != before)
        if has_read_store:
            self.check_file(self.served.rec)

    def expected(self, user, catalogue):
        from_logs = [] if user in self.forgotten else self.served.rows
        rows = (row for row in (*from_logs, *self.posted) if row[0] == user and str(row[1]) in catalogue)
        return Counter((str(item), weight) for _, item, weight, _ in rows)

    def expected_in_stock(self):
        newer = {
            item: value
            for item, (value, step) in self.posted_stock.items()
            if step >= self.served.table_step or item not in ITEMS
        }
        return {str(item) for item, value in (self.served.stock | newer).items() if value}

    def check_file(self, rec):
        real = {str(item) for item in (*ITEMS, 20, 21, *self.posted_stock)}
        assert set(rec.items["item_id"].cast(str)) <= real
        assert rec.items["item_id"].dtype == (pl.String if "X1" in self.posted_stock else pl.Int64)
        assert set(rec.items.filter("in_stock")["item_id"].cast(str)) == self.expected_in_stock()
        for user in USERS:
            events = rec.history(user).select(pl.col("item_id").cast(str), "weight")
            assert Counter(events.rows()) == self.expected(user, real), user
            if user in self.forgotten and all(row[0] != user for row in self.posted):
                assert user.encode() not in self.model.read_bytes()

    def check_server(self):
        catalogue = {str(item) for item in (*self.served.rec.items["item_id"], *self.posted_stock)}
        for user in USERS:
            events = self.client.get("/v1/history", params={"user": user}).json()["events"]
            assert Counter((str(one["item_id"]), one["weight"]) for one in events) == self.expected(
                user, catalogue
            )
        in_stock = listed(self.client, where="in_stock", k=100)
        assert set(map(str, in_stock)) == self.expected_in_stock()

    def run(self, steps):
        actions = 4 * [self.post_events] + 3 * [self.post_item] + 2 * [self.update_from_store]
        actions += [self.retry_event, self.forget, self.restart, self.update_from_rows, self.retry_update]
        actions += [self.update_from_table, self.update_from_a_copy, self.refit, self.roll_back]
        order = []
        while len(order) < steps:
            order += self.random.sample(actions, len(actions))
        try:
            for self.step, action in enumerate(order[:steps], 1):
                print(self.step, action.__name__)
                action()
                self.check_server()
        finally:
            self.stop()


def read_elsewhere(path):
    """Closing a file here would release the locks that SQLite holds on it in this process."""
    return subprocess.run(["cat", Path(path)], check=True, capture_output=True).stdout


@pytest.mark.parametrize(("seed", "name"), [(0, "ials"), (1, "item-knn"), (2, "popular"), (3, "user-knn")])
def test_every_write_counts_once_and_nobody_forgotten_returns(seed, name, model, store, connect):
    def start():
        client = connect()
        return client, lambda: None  # the earlier workers stay, as replicas that keep up

    Walk(seed, name, model, store, start).run(36)


def test_the_same_holds_for_a_real_server_that_is_killed(model, store, launch):
    def start():
        server = launch("serve", model)
        return server.client, server.kill

    Walk(9, "item-knn", model, store, start).run(36)
