import sys
import tempfile
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
lazy import polars as pl

from penchant.cli.output import print_table, print_text
from penchant.errors import PenchantError
from penchant.runtime import extras
lazy import penchant as pc
lazy from penchant.io.datasets.simulation import simulate_shop
lazy from penchant.server import running

_SHOWN = ["title", "category", "price"]


def demo(
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    serve: Annotated[bool, Parameter(show_default=False)] = False,
    port: int = 8000,
) -> None:
    """See Penchant work on a simulated shop.

    Args:
        output: A new folder in which to keep the shop's files and its model, to try other commands on.
        serve: Then open the console on it.
        port: The port for that.
    """
    if serve:
        extras.require("serve")

    if output is not None:
        try:
            output.mkdir(parents=True)
        except OSError as error:
            raise PenchantError(
                f"Cannot make the folder {output}: {error.strerror}. Name a new one."
            ) from error
    shop = simulate_shop()
    print_text(
        f"A simulated shop: {shop.orders.height:,} purchases of {shop.products.height} products by "
        f"{shop.customers.height:,} customers. None of it is real.\n"
        "Each customer has two tastes. The model is not told them: it sees only who bought what."
    )
    data = pc.read(shop.orders, items=shop.products, users=shop.customers)
    recommender = pc.fit(data, trials=0) if serve else pc.fit(data, "ials")

    for customer, taste, second_taste in shop.customers.head(2).iter_rows():
        bought = recommender.history(customer, columns="title")["title"].unique(maintain_order=True)
        heading = f"Customer {customer}, a {taste} and a bit of a {second_taste}, bought:"
        _show(
            f"{heading}\n{', '.join(bought)}.\nRecommended:",
            recommender.recommend(customer, k=5, columns=_SHOWN, explain=True),
        )
    item_called = dict(shop.products.select("title", "item_id").iter_rows())
    basket = ["Pro Dome Tent", "Pro Camp Stove"]
    _show(
        f"A new visitor has a {' and a '.join(basket)} in the basket:",
        recommender.recommend(history=[item_called[title] for title in basket], k=5, columns=_SHOWN),
    )
    _show(
        "Similar to the Classic Moka Pot:",
        recommender.similar(item_called["Classic Moka Pot"], k=5, columns=_SHOWN),
    )
    _show("Somebody of whom nothing is known:", recommender.recommend("stranger", k=3, columns=_SHOWN))

    if output is None and not serve:
        print_text("\nWith your own data:\n  penchant fit orders.csv --items products.csv -o shop.penchant")
        print_text(
            "  penchant recommend shop.penchant --user ID\nTo keep this shop's files: penchant demo -o shop"
        )
        return
    with tempfile.TemporaryDirectory() as spare:
        folder = output or Path(spare)
        for name, table in vars(shop).items():
            pc.write(table, folder / f"{name}.csv")
        recommender.save(model := folder / "shop.penchant")
        if not serve:
            print_text(f"\nThe files are in {folder}. Try:\n  penchant recommend {model} --user C0003")
            return

        sys.stdout.flush()
        running.serve(model, "127.0.0.1", port, None, 1, _browse if sys.stderr.isatty() else None)


def _browse(url: str) -> None:
    opening = threading.Timer(3, webbrowser.open, [url])
    opening.daemon = True
    opening.start()


def _show(heading: str, rows: pl.DataFrame) -> None:
    print_text(f"\n{heading}")
    print_table(rows.select("rank", *_SHOWN, "reason" if "reason" in rows else "source"))
