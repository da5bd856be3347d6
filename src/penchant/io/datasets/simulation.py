"""A small simulated shop, for the demo and for trying things out. No part of it is real."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from penchant.data.durations import DAY
from penchant.data.events import as_datetimes

# taste group: (category, what its goods are for, typical price, its goods)
_TASTES = {
    "coffee lover": ("Kitchen", "brewing coffee at home", 24,
        "Coffee Grinder, Pour-over Dripper, Espresso Cups, Milk Jug, Bean Canister, Moka Pot, Coffee Scale"),
    "baker": ("Kitchen", "baking bread and cakes", 16,
        "Loaf Tin, Proofing Basket, Rolling Pin, Mixing Bowl, Dough Scraper, Cake Stand, Cooling Rack"),
    "hiker": ("Outdoors", "long days on the trail", 42,
        "Daypack, Trekking Poles, Rain Jacket, Wool Socks, Compass, Map Case, Gaiters"),
    "camper": ("Outdoors", "nights under canvas", 55,
        "Dome Tent, Sleeping Bag, Camp Stove, Lantern, Folding Chair, Sleeping Mat, Mess Kit"),
    "gardener": ("Garden", "growing flowers and vegetables", 14,
        "Hand Trowel, Pruning Shears, Watering Can, Seed Trays, Garden Gloves, Kneeling Pad, Plant Tags"),
    "bird watcher": ("Garden", "watching and feeding wild birds", 26,
        "Bird Feeder, Nest Box, Binoculars, Bird Bath, Field Notebook, Suet Holder, Seed Scoop"),
    "runner": ("Sport", "road running and recovery", 32,
        "Running Shoes, Running Shorts, Hydration Belt, Foam Roller, Bright Vest, Stopwatch, Running Cap"),
    "cyclist": ("Sport", "riding and mending a bicycle", 28,
        "Bike Helmet, Tyre Pump, Bike Lights, Saddle Bag, Puncture Kit, Cycling Gloves, Bottle Cage"),
    "painter": ("Crafts", "painting and sketching", 18,
        "Watercolour Set, Sketchbook, Brush Roll, Table Easel, Mixing Palette, Charcoal Sticks, Canvas Pack"),
    "knitter": ("Crafts", "knitting and crochet", 12,
        "Merino Yarn, Knitting Needles, Crochet Hooks, Stitch Markers, Yarn Bowl, Project Bag, Row Counter"),
}  # fmt: skip
# range: (price factor, description). A customer leans toward one range.
_RANGES = {
    "Everyday": (0.6, "Plain and good value"),
    "Classic": (1.0, "A lasting favourite"),
    "Compact": (0.9, "Light and easy to store"),
    "Pro": (2.2, "Made for heavy use"),
}
_FIRST_DAY = 20_089  # 2025-01-01
_DAYS = 365


@dataclass(frozen=True, eq=False)
class Shop:
    orders: pl.DataFrame
    products: pl.DataFrame
    customers: pl.DataFrame


def simulate_shop(n_customers: int = 2_000, seed: int = 0) -> Shop:
    """A year of orders. Each customer buys mostly within one taste group and partly within another."""
    rng = np.random.default_rng(seed)
    goods = [
        (taste, line, f"{name} {good}", category, f"{pitch}, for {purpose}.", price * factor)
        for taste, (category, purpose, price, names) in enumerate(_TASTES.values())
        for good in names.split(", ")
        for line, (name, (factor, pitch)) in enumerate(_RANGES.items())
    ]
    taste_of, range_of, titles, categories, descriptions, prices = map(np.array, zip(*goods, strict=True))
    products = pl.DataFrame(
        {
            "item_id": [f"P{number + 1:03}" for number in range(len(goods))],
            "title": titles,
            "category": categories,
            "description": descriptions,
            "price": (np.ceil(prices * rng.lognormal(0, 0.3, len(goods))) - 0.01).round(2),
            "in_stock": rng.random(len(goods)) < 0.9,
        }
    )

    tastes = rng.random((n_customers, len(_TASTES))).argsort(axis=1)[:, :2]
    customers = pl.DataFrame(
        {
            "user_id": [f"C{number + 1:04}" for number in range(n_customers)],
            "taste": np.array(list(_TASTES))[tastes[:, 0]],
            "second_taste": np.array(list(_TASTES))[tastes[:, 1]],
        }
    )
    appeal = 0.004 + (taste_of == tastes[:, :1]) + 0.25 * (taste_of == tastes[:, 1:])
    appeal *= 1 + 3 * (range_of == rng.integers(len(_RANGES), size=(n_customers, 1)))
    appeal *= rng.lognormal(0, 0.5, len(goods))
    bought = rng.multinomial(
        3 + rng.negative_binomial(3, 0.25, n_customers), appeal / appeal.sum(axis=1)[:, None]
    )
    buyers, items = (np.repeat(index, bought[bought > 0]) for index in bought.nonzero())
    minutes = rng.integers(_DAYS * 1_440, size=len(buyers))
    orders = pl.DataFrame(
        [
            customers["user_id"][buyers],
            products["item_id"][items],
            as_datetimes(_FIRST_DAY * DAY + minutes * (DAY // 1_440)),
        ]
    )
    return Shop(orders.sort("timestamp", maintain_order=True), products, customers)
