"""Following a folder of parts."""

import gzip
import os
import shutil
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from er_monitor import InputError
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.follow.part_folder import PartFolder
from tests.logs import HEADER, Follower, append, events_of, replayed, rows


def write(part, start, stop):
    part.parent.mkdir(exist_ok=True)
    names = [f"a{number}" for number in range(start, stop)]
    pq.write_table(pa.table({"left": names, "right": ["b"] * len(names), "score": [0.9] * len(names)}), part)


def follow(path, **options):
    return Follower(path, PartFolder, now=time.time() + 1000, **options)


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "parts/part-1.parquet", 0, 5)
    return tmp_path / "parts"


def test_parts_are_read_once_in_order_when_they_have_settled(folder):
    follower = follow(folder).drain()
    write(folder / "part-10.parquet", 8, 9)
    write(folder / "part-2.parquet", 5, 8)
    os.utime(folder / "part-2.parquet", (follower.now,) * 2)
    assert follower.restart().drain().numbers == list(range(5))
    assert follower.source.lag == sum((folder / f"part-{n}.parquet").stat().st_size for n in (2, 10))
    assert (follower.wait().numbers, follower.source.lag, follower.codes) == (list(range(9)), 0, [])


def test_a_part_that_never_settles_is_a_stall(folder):
    follower = follow(folder)
    for _ in range(4):
        follower.now += 5
        os.utime(folder / "part-1.parquet", (follower.now,) * 2)
        follower.drain()
    assert follower.codes == ["source_stalled"]
    assert (follower.wait().numbers, follower.codes) == (list(range(5)), [])


@pytest.mark.parametrize("stopped", [False, True])
def test_an_overwritten_part_is_read_again_and_a_removed_one_is_a_notice(folder, stopped):
    follower = follow(folder).drain()
    os.utime(folder / "part-1.parquet", (5, 5))
    follower.drain()
    write(folder / "part-1.parquet", 5, 10)
    (follower.restart() if stopped else follower).drain()
    assert (follower.numbers, follower.codes) == (list(range(10)), ["part_changed"])
    (folder / "part-1.parquet").unlink()
    assert follower.drain().restart().drain().codes == ["part_changed", "part_removed"]
    assert follower.restart(accept_loss=True).drain().codes == []


def test_a_part_that_is_touched_renamed_or_appended_to_doubles_nothing(folder):
    (text := folder / "part-2.csv").write_bytes(HEADER + rows(5, 7) + b"bad\n")
    (packed := folder / "part-3.csv.gz").write_bytes(gzip.compress(HEADER + rows(7, 9)))
    follower = follow(folder).drain()
    os.utime(folder / "part-1.parquet", (5, 5))
    follower.drain()
    (folder / "part-1.parquet").rename(folder / "final-1.parquet")
    append(text, rows(9, 11))
    append(packed, gzip.compress(rows(11, 13)))
    assert (follower.drain().numbers, follower.all.invalid_count, follower.codes) == (list(range(13)), 1, [])


def test_a_part_read_in_the_middle_of_a_line_is_a_notice(folder):
    (text := folder / "part-2.csv").write_bytes(HEADER + b"a5,b5,0.")
    follower = follow(folder).drain()
    append(text, b"9\n")
    assert follower.drain().codes == ["part_changed"]


def test_an_unreadable_part_or_a_missing_folder_is_down_until_mended(folder):
    follower = follow(folder).drain()
    (folder / "part-2.parquet").write_bytes(b"PAR1 and no more")
    write(folder / "part-3.parquet", 7, 9)
    assert (follower.wait(60).source.up, follower.codes) == (False, ["source_down"])
    assert "part-2.parquet" in follower.restart().drain().messages
    write(folder / "part-2.parquet", 5, 7)
    away = folder.rename(folder.with_name("away"))
    assert not follower.drain().source.up
    away.rename(folder)
    assert (follower.drain().numbers, follower.source.up, follower.codes) == (list(range(9)), True, [])


def test_a_delta_table_is_refused(folder):
    (folder / "_delta_log").mkdir()
    (folder / "_delta_log/00000000000000000000.json").write_text("{}")
    with pytest.raises(InputError, match="Delta"):
        follow(folder).drain()


def test_a_restart_at_every_step_ends_as_a_replay(tmp_path):
    (folder := tmp_path / "parts").mkdir()
    write(folder / "segment=north/part-0.parquet", 0, 140_000)
    shutil.copytree(folder / "segment=north", folder / "segment=south")
    follower, expected = follow(folder), replayed(folder, reading := ReadContext())
    while follower.restart().step():
        pass
    assert events_of(follower.all) == events_of(expected)
    assert follower.all.events.segment == expected.events.segment
    assert (follower.reading.notices.inputs, follower.codes) == (reading.notices.inputs, [])


def test_a_bookmark_of_format_1_resumes(folder):
    write(folder / "part-2.parquet", 5, 10)
    bookmark = {"part-1.parquet": {"done": True}, "part-2.parquet": {"events": 2, "invalid": 0}}
    follower = follow(folder, bookmark=bookmark).drain()
    assert (follower.numbers, follower.codes) == ([7, 8, 9], [])
    write(folder / "part-1.parquet", 20, 22)
    assert follower.drain().codes == ["part_changed"]
