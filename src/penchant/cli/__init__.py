"""The command line. A command parses and prints, and imports the engine only when it runs."""

import gc
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Parameter

import penchant
from penchant.cli import streams
from penchant.errors import PenchantError, PenchantWarning
from penchant.runtime import progress
from penchant.runtime.terminal import Terminal

_COMMANDS = {
    "demo": "See Penchant work on a simulated shop.",
    "inspect": "Show how a file is read, and what is in it.",
    "prepare": "Write a log in clean form, filtered and normalised.",
    "split": "Cut a log into a training set and a test set.",
    "fit": "Find the best recommender for a file of ratings, purchases or clicks.",
    "tune": "Search one model's settings, and fit the best.",
    "recommend": "List the best items for some users, all users, or a visitor.",
    "predict": "Predict a rating or a score for each (user, item) pair.",
    "rank": "Put your own candidates in one user's order.",
    "similar": "List the items most like an item.",
    "audience": "List the users most likely to want an item.",
    "starters": "List a few varied items to ask a newcomer about.",
    "weights": "Show a user's weight on each feature, under content-regression.",
    "update": "Add new events, items and users to a model, without fitting it again.",
    "observe": "Tell exploration which items were shown, and which were clicked.",
    "serve": "Answer over HTTP, and learn from each event.",
    "evaluate": "Measure a model, or another tool's lists, on a test set.",
    "dials": "Show what diversity, novelty and exploration cost and gain, on a test set.",
    "compare": "Fit and measure several models, and write a report.",
    "models": "List the models and their options.",
}
_MISTAKE, _INTERRUPTED, _READER_LEFT = 2, 130, 141


def _app() -> App:
    app = App(
        name="penchant",
        help="From a file of ratings, purchases or clicks to recommendations. Start with: penchant demo",
        version=penchant.__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
    )
    for order, (name, summary) in enumerate(_COMMANDS.items()):
        app.command(f"penchant.cli.commands.{name}:{name}", name=name, help=summary, sort_key=order)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    terminal = Terminal()
    with warnings.catch_warnings(), progress.shown_on(terminal):
        warnings.simplefilter("always", PenchantWarning)
        warnings.showwarning = lambda message, *_, **__: terminal.note(str(message))
        try:
            command, bound, _ = _app().parse_args(arguments, print_error=False, exit_on_error=False)
            command(*bound.args, **bound.kwargs)
            sys.stdout.flush()
        except (PenchantError, CycloptsError) as error:
            terminal.error(str(error))
            return _MISTAKE
        except MemoryError:
            terminal.error("There is not enough memory. Use fewer factors, a smaller k or less data.")
            return _MISTAKE
    return 0


def main() -> None:
    gc.set_threshold(200_000)  # the libraries make many objects as they load, and no garbage
    streams.guard()
    interrupted = _watch_for_ctrl_c()
    try:
        status = run(sys.argv[1:])
    except streams.ReaderLeftError:
        status = _READER_LEFT
    except BaseException as error:
        if not (interrupted.is_set() or isinstance(error, KeyboardInterrupt)):
            raise
        print("Interrupted.", file=sys.stderr)
        status = _INTERRUPTED
    gc.freeze()  # spares a last collection of those objects
    sys.exit(status)


def _watch_for_ctrl_c() -> threading.Event:
    """Record Ctrl-C, which a library may turn into another error, or swallow in a callback."""
    interrupted = threading.Event()

    def on_signal(*_: object) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    def on_swallowed(report: Any) -> None:
        if not interrupted.is_set():
            sys.__unraisablehook__(report)
        elif report.exc_type is KeyboardInterrupt:
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()

    signal.signal(signal.SIGINT, on_signal)
    sys.unraisablehook = on_swallowed
    return interrupted
