"""ALS and batch lists on Apache Spark, with the options and the kernels of one machine."""

from penchant import extras

extras.require("spark")

from penchant.spark.factors import Factors, fit  # noqa: E402
from penchant.spark.lists import recommend  # noqa: E402

__all__ = ["Factors", "fit", "recommend"]
