"""What `--spark` does for the commands that take it."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy from py4j.protocol import Py4JError
lazy from pyspark.errors import PySparkException
lazy from pyspark.sql import SparkSession

from penchant.cli.arguments import Reading
from penchant.errors import PenchantError
from penchant.runtime import extras, progress
lazy import penchant.spark as spark
lazy from penchant import Recommender
lazy from penchant.data.read_options import ReadOptions
lazy from penchant.io.read import named_columns
lazy from penchant.io.sources.layout import Hints
lazy from penchant.models import Model
lazy from penchant.spark.factors import READING
lazy from penchant.spark.reading import open_source


@contextmanager
def session_on(master: str) -> Iterator[SparkSession]:
    extras.require("spark")

    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    quiet = {"spark.log.level": "ERROR", "spark.ui.showConsoleProgress": "false"}
    try:
        with (
            SparkSession.builder.master(master)
            .appName("penchant")
            .config(map=dict(quiet))
            .getOrCreate() as session
        ):
            yield session
    except (PySparkException, Py4JError) as error:
        text = str(getattr(error, "java_exception", error)).strip()
        if from_a_task := re.search(r"^penchant\.errors\.\w+: (.+)", text, re.MULTILINE):
            raise PenchantError(from_a_task[1]) from error
        reason = text.splitlines()[0]
        raise PenchantError(
            f"Spark failed: {reason}" + " It needs Java 17 or later." * ("JAVA" in reason)
        ) from error


def _address(path: str | Path) -> str:
    """A URL, with the second slash that Path takes out; or a full path, as Spark has its own folder."""
    url = re.fullmatch(r"(\w{2,}):/(?!/)(.*)", path.as_posix()) if isinstance(path, Path) else None
    return (
        f"{url[1]}://{url[2]}"
        if url
        else str(path if "://" in str(path) else Path(path).expanduser().absolute())
    )


def fit(
    master: str, data: str | None, model: Model | None, output: Path, reading: Reading, **options: Any
) -> None:
    if data is None or model is None:
        raise PenchantError("--spark needs a log, and --model ials or --model mf.")
    with session_on(master) as session:
        given = reading.given()
        if spare := given.keys() - set(READING):
            raise PenchantError(
                f"--{min(spare).replace('_', '-')} does not go with --spark. Use penchant prepare first."
            )
        names = named_columns(ReadOptions.of({name: given[name] for name in given.keys() - {"items"}}))
        log = open_source(session, _address(data), Hints(names=names))
        factors = spark.fit(log, model, **options, **given)
        if output.suffix.lower() == ".parquet":
            factors.write_parquet(_address(output))
        else:
            factors.save(output)
    progress.note(f"Fitted {model.name} on Spark, and saved it as {output}.")


def recommend(master: str, model: Recommender, k: int, output: Path | None, **options: Any) -> None:
    if output is None or output.suffix.lower() != ".parquet":
        raise PenchantError(
            "--spark writes a folder of Parquet files. Name a new one, as in -o lists.parquet."
        )
    with session_on(master):
        spark.recommend(model, None, k, **options).write.parquet(_address(output))
    progress.note(f"Wrote the lists to {output}.")
