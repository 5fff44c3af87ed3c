# mypy: disable-error-code="import-not-found"
"""The work as Spark DataFrames, in one local session that stays warm between runs."""

import functools
import os
from pathlib import Path
from typing import Any

from contenders import Call

from common import CORES, MEMORY, MIB


def wordcount(source: Path) -> Call:
    return Call("Spark", _wordcount, (source,))


def sort(source: Path) -> Call:
    return Call("Spark", _sort, (source,))


def _wordcount(source: Path, output: Path) -> None:
    words = _session().read.text(str(source)).selectExpr("explode(split(value, ' ')) AS word").where("word <> ''")
    words.groupBy("word").count().selectExpr(r"concat(word, '\t', count)").write.text(str(output))


def _sort(source: Path, output: Path) -> None:
    _session().read.text(str(source)).orderBy("value").write.text(str(output))


@functools.cache
def _session() -> Any:
    from pyspark.sql import SparkSession  # installed only by --all-peers

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings: dict[str, Any] = {
        "spark.master": f"local[{CORES}]",
        "spark.driver.memory": f"{MEMORY // 3 // MIB}m",
        "spark.sql.shuffle.partitions": CORES,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
    }
    return SparkSession.builder.config(map=settings).getOrCreate()
