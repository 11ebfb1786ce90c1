"""The sheet that `sample` draws."""

import csv

import pytest

from er_monitor import InputError, audit, sample
from tests.helpers import table_of, write_lines


def test_a_sheet_lists_mates_and_near_misses_and_reads_back(cli, tmp_path):
    log = write_lines(
        tmp_path / "log.jsonl",
        [{"left": "=1+1", "right": "007"}, {"left": "007", "right": "'x", "score": 0.4}],
    )
    sheet = tmp_path / "sheet.csv"
    assert cli("sample", log, "--size", 3, "--out", sheet).status == 0
    assert {row["record"] for row in csv.DictReader(sheet.read_text("utf-8-sig").splitlines())} == {
        "'=1+1",
        "'007",
        "''x",
    }
    unchecked = cli("replay", log, "--gold", sheet, "--sampling", "by-record", "--json")
    assert unchecked.json["gold"] == {"records": 3, "entities": 2, "unseen": 0}
    assert "question mark" in unchecked.err
    sheet.write_bytes(sheet.read_bytes().replace(b"no?", b"Yes").replace(b"yes?", b"yes"))
    assert audit(log, gold=sheet, sampling="by-record").gold.ed == {2: 1}
    assert cli("sample", log, "--out", sheet).status == 2  # labels are never overwritten


def test_draws_are_uniform_over_records_and_seeded():
    log = table_of(" ".join([",".join(f"big{n}" for n in range(50)), *(f"lone{n}" for n in range(50))]))
    drawn = [row["record"] for seed in range(20) for row in sample(log, 10, seed=seed)["rows"] if row["why"] == "drawn"]
    assert 80 <= sum(name.startswith("big") for name in drawn) <= 120
    assert sample(log, 5, seed=1) == sample(log, 5, seed=1)
    with pytest.raises(InputError, match="--size"):
        sample(log, 0)
