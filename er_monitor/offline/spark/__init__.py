"""Audit a log on Spark. `entry_point` lists the steps. Only it and this module can be imported without pyspark."""


def is_spark_frame(source: object) -> bool:
    """Return whether a source is a Spark data frame, without importing pyspark."""
    return any(kind.__name__ == "DataFrame" and kind.__module__.startswith("pyspark.") for kind in type(source).__mro__)
