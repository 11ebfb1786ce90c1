"""Following a folder of parts."""

import gzip
import os
import shutil
import time
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from er_monitor import InputError
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.follow.part_folder import PartFolder
from tests.logs import HEADER, Follower, append, compress, events_of, replace_by, replayed, rows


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


def touch(follower, *paths):
    for path in paths:
        os.utime(path, (follower.now,) * 2)


def move(path, folder):
    folder.mkdir(exist_ok=True)
    return path.rename(folder / path.name)


CHANGES = {
    "gzip": compress,
    "zstd, with a new time": lambda part: compress(part, ".zst", keep_time=False),
    "xz": lambda part: compress(part, ".xz"),
    "gzip --keep": lambda part: part.with_name(f"{part.name}.gz").write_bytes(gzip.compress(part.read_bytes())),
    "to a subfolder": lambda part: move(part, part.parent / "zz"),
    "both, and renamed": lambda part: compress(move(part, part.parent / "zz").rename(part.parent / "zz/old.csv")),
    "rewritten alike": lambda part: replace_by(part, part.read_bytes()),
}


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["part-1.parquet", "part-2.csv", "part-3.jsonl"])
def test_compressing_or_moving_a_part_that_was_read_changes_nothing(folder, name, change, stopped):
    (folder / "part-2.csv").write_bytes(HEADER + rows(5, 7))
    (folder / "part-3.jsonl").write_bytes(rows(7, 9, ".jsonl"))
    follower = follow(folder).drain()
    CHANGES[change](folder / name)
    (follower.restart() if stopped else follower).wait(60).restart().wait(60)
    assert (follower.numbers, follower.codes, follower.source.lag) == (list(range(9)), [], 0)


def test_a_retracted_black_hole_stays_retracted_when_its_part_is_compressed_and_moved(watch, file):
    hub = file("parts/1.csv", "left,right,match\n" + "".join(f"hub,r{n},true\n" for n in range(30)))
    file("parts/2.csv", hub.read_text().replace("true", "false"))
    watcher = watch(hub.parent, "--max-size", 10)
    watcher.summary_at(60)
    move(compress(hub), hub.parent / "old")
    file("parts/z.csv", "left,right,match\nx,y,true\n")
    summary = watcher.summary_at(61)
    assert (summary["position"], summary["largest_cluster"], summary["verdict"]) == (61, 2, "ok")


def test_a_watch_is_unknown_at_a_half_line_and_sees_a_black_hole_grow_in_a_part(watch, file):
    part = file("parts/1.csv", "left,right,score\nx,y,0.9\nr0,r1,0.")
    watcher = watch(part.parent, "--max-size", 10)
    watcher.wait_for('er_notices{code="source_stalled"}', 1)
    assert watcher.summary_at(1)["verdict"] == "unknown"
    append(part, b"95\n")
    for number in range(1, 12):
        append(part, f"r{number},r{number + 1},0.9\n".encode())
        summary = watcher.summary_at(number + 2)
    assert (summary["verdict"], summary["largest_cluster"]) == ("alert", 13)


def test_a_part_that_never_stops_growing_is_followed_and_holds_back_no_other(folder):
    (text := folder / "part-2.csv").write_bytes(HEADER)
    follower = follow(folder)
    for number in range(5, 25):
        append(text, rows(number, number + 1))
        follower.now += 1
        touch(follower, text)
        assert follower.drain().numbers == list(range(number + 1))
    write(folder / "part-3.parquet", 25, 27)
    assert (follower.drain().numbers, follower.codes) == (list(range(27)), [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("stopped", [False, True])
def test_a_half_line_is_never_a_row_however_long_it_waits(tmp_path, stopped, encoding):
    whole = "left,right,score\nx,y,0.5\na,b,0.95\n".encode(encoding)
    cut = len("left,right,score\nx,y,0.5\na,b,0.".encode(encoding))
    (text := tmp_path / "part.csv").write_bytes(whole[:cut])
    follower = follow(tmp_path, encoding=encoding).wait(3600)
    assert (follower.codes, follower.source.lag > 0) == (["source_stalled"], True)
    append(text, whole[cut:])
    (follower.restart() if stopped else follower).drain()
    assert (events_of(follower.all), follower.codes) == ([("x", "y", "0.5"), ("a", "b", "0.95")], [])


def test_a_last_line_needs_no_line_break_if_it_is_known_to_be_whole(tmp_path):
    (tmp_path / "1.jsonl").write_bytes(rows(0, 2, ".jsonl").strip())
    (tmp_path / "2.csv.gz").write_bytes(gzip.compress(HEADER + rows(2, 4).strip()))
    (tmp_path / "3.csv").write_bytes(HEADER + rows(4, 6).strip())
    follower = follow(tmp_path).wait()
    assert (follower.numbers, follower.codes) == (list(range(5)), ["source_stalled"])
    (tmp_path / "_SUCCESS").touch()
    assert (follower.drain().numbers, follower.codes, follower.source.lag) == (list(range(6)), [], 0)
    append(tmp_path / "1.jsonl", b"\n" + rows(6, 7, ".jsonl"))
    assert (follower.restart().wait().numbers, follower.codes) == (list(range(7)), [])


def test_a_second_part_with_the_same_rows_counts_as_in_a_replay(file):
    first = file("parts/day1/part.csv", HEADER + rows(0, 2))
    follower = follow(first.parents[1]).drain()
    file("parts/day1/other.csv", first.read_bytes())
    file("parts/day2/part.csv", first.read_bytes())
    assert (follower.wait(60).numbers, follower.codes) == ([0, 1] * 3, [])


def test_a_part_that_moves_to_another_partition_has_other_rows(file):
    part = file("parts/segment=north/part.csv", HEADER + rows(0, 1))
    follower = follow(part.parents[1]).drain()
    move(part, part.parents[1] / "segment=south")
    assert (follower.wait().all.events.segment.to_pylist(), follower.codes) == (["north", "south"], ["part_removed"])


def test_a_part_that_is_moved_over_another_is_a_notice(file):
    one, other = (file(f"parts/{n}.csv", HEADER + rows(n, n + 1)) for n in range(2))
    follower = follow(one.parent).drain()
    other.replace(one)
    assert (follower.wait().numbers, follower.codes) == ([0, 1], ["part_removed"])


def test_a_part_without_a_suffix_may_turn_out_to_be_parquet(tmp_path):
    (part := tmp_path / "000000_0").write_bytes(b"PA")
    follower = follow(tmp_path).wait()
    write(part, 0, 3)
    assert (follower.wait().numbers, follower.codes, follower.source.lag) == ([0, 1, 2], [], 0)


def test_a_text_part_with_an_unknown_header_is_refused_at_the_start(file):
    with pytest.raises(InputError, match="--columns"):
        follow(file("parts/1.csv", "colour,shape\nred,round\n").parent).drain()


def test_many_parts_hold_no_file_open(tmp_path):
    for number in range(150):
        (tmp_path / f"{number}.csv").write_bytes(HEADER + rows(number, number + 1))
    before, follower = len(os.listdir("/dev/fd")), follow(tmp_path).drain()  # noqa: PTH208
    append(tmp_path / "0.csv", rows(150, 151))
    assert (follower.drain().numbers, len(os.listdir("/dev/fd")) <= before) == (list(range(151)), True)  # noqa: PTH208


def test_a_bookmark_of_format_2_resumes_after_growth_and_moves(folder):
    def position(part, events):
        content = {"size": part.stat().st_size, "changed": part.stat().st_mtime_ns}
        counts = {"events": events, "invalid": 0, "skipped": 0, "done": True}
        return {part.name: counts | content | {"checksum": zlib.crc32(part.read_bytes())}}

    (text := folder / "part-2.csv").write_bytes(HEADER + rows(5, 7))
    (packed := folder / "part-3.csv.gz").write_bytes(gzip.compress(HEADER + rows(7, 9)))
    bookmark = position(folder / "part-1.parquet", 5) | position(text, 2) | position(packed, 2)
    append(text, rows(9, 10) + b"a10,b10,0.")
    move(packed, folder / "old")
    follower = follow(folder, bookmark=bookmark).drain()
    assert (follower.numbers, follower.codes) == ([9], [])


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
