"""ALS and batch lists on Apache Spark, with the options and the kernels of one machine."""

from penchant.runtime import extras
lazy from penchant.spark.factors import Factors, fit
lazy from penchant.spark.lists import recommend

extras.require("spark")

__all__ = ["Factors", "fit", "recommend"]
