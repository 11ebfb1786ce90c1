"""Synthetic logs for the speed benchmarks. Each is made once, in the folder that is given."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

PER_ENTITY = 4
PIECE = 2_000_000


def _ids(numbers: np.ndarray) -> pa.Array:
    scattered = numbers.astype(np.int64) * 2_654_435_761 % 4_294_967_291
    return pc.binary_join_element_wise("rec-", pa.array(scattered).cast(pa.string()), "")


def _piece(shape: str, total: int, number: int) -> pa.Table:
    """`usual`: half the decisions are within entities of four records, and half between strangers."""
    count, records = min(PIECE, total), total // 2
    scores = np.random.default_rng([number, 1])
    rng = np.random.default_rng(0 if shape == "rescored" else number)
    if shape == "rescored":
        records, repeats = records // 10, count // (total // 10) or 1
    left, right = rng.integers(records, size=(2, count))
    true = rng.random(count) < 0.5
    if shape == "rescored":
        left, right, true = (np.tile(column[: count // repeats], repeats) for column in (left, right, true))
    if shape in ("usual", "rescored"):
        mate = left - left % PER_ENTITY + (left + 1 + right % (PER_ENTITY - 1)) % PER_ENTITY
        right = np.where(true, mate, right)
    if shape == "star":
        right[:] = 0
    score = np.where(true, scores.beta(8, 1.5, count), scores.beta(1, 14, count))
    return pa.table({"left": _ids(left), "right": _ids(right), "score": score.round(6)})


def log(folder: Path, shape: str, total: int, suffix: str = "parquet") -> Path:
    """Other shapes: `giant` links at random, `star` to one record, and `rescored` repeats each pair ten times."""
    path = folder / f"{shape}-{total}.{suffix}"
    if path.exists():
        return path
    pieces = (_piece(shape, total, number) for number in range(max(1, total // PIECE)))
    if suffix == "jsonl":
        with path.open("w") as file:
            for piece in pieces:
                piece.to_pandas().to_json(file, orient="records", lines=True)
        return path
    schema = pa.schema({"left": pa.string(), "right": pa.string(), "score": pa.float64()})
    plain = pyarrow.csv.WriteOptions(quoting_style="none")
    with (
        pq.ParquetWriter(path, schema)
        if suffix == "parquet"
        else pyarrow.csv.CSVWriter(path, schema, write_options=plain) as out
    ):
        for piece in pieces:
            out.write_table(piece)
    return path


def gold(folder: Path, total: int, percent: int) -> Path:
    path = folder / f"gold-{total}-{percent}.parquet"
    if not path.exists():
        records = np.arange(total // 2)
        records = records[records // PER_ENTITY % 100 < percent]
        pq.write_table(pa.table({"record": _ids(records), "entity": records // PER_ENTITY}), path)
    return path
