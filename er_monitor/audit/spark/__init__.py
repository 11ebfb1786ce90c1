"""Audit a log on Spark. `entry` says how the modules fit; it and this one alone can be imported without pyspark."""


def is_spark_frame(source: object) -> bool:
    """Whether this is a Spark data frame. Those offer Arrow batches too, but by way of the driver."""
    return any(kind.__name__ == "DataFrame" and kind.__module__.startswith("pyspark.") for kind in type(source).__mro__)
