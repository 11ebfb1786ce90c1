"""Following a file: each event is read once, or a notice says what may be missing."""

import json
import os
import shutil
import subprocess
import zlib

import pytest

from er_monitor import InputError, audit
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.follow import rotated_files, rotation
from tests.helpers import wait_for
from tests.logs import (
    HEADER,
    PACKERS,
    Follower,
    append,
    compress,
    copy_and_truncate,
    events_of,
    replace_by,
    replayed,
    rows,
    shift,
)


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "log.csv").write_bytes(HEADER + rows(0, 5))
    return path


@pytest.fixture
def follower(log):
    yield (following := Follower(log).drain())
    following.stop()


def rotate(log, text, to=None):
    old = log.rename(log.with_name(to) if to else shift(log))
    log.write_bytes(text)
    return old


def read_once(follower, count):
    follower.wait()
    assert (follower.numbers, follower.all.invalid, follower.messages) == (list(range(count)), [], "")
    assert (follower.source.up, follower.source.lag) == (True, 0)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize("how", ["rename", "truncate", *PACKERS])
def test_a_file_that_had_no_rows_is_rotated_while_stopped(tmp_path, suffix, how):
    log, header = tmp_path / f"log{suffix}", HEADER if suffix == ".csv" else b""
    log.with_name(f"{log.name}.1").write_bytes(header + rows(900, 910, suffix))  # from before the first start
    log.write_bytes(header)
    follower = Follower(log).drain().stop()
    append(log, rows(0, 50, suffix))
    old = shift(log)
    copy_and_truncate(log, old) if how == "truncate" else log.rename(old)
    if how in PACKERS:
        compress(old, how)
    append(log, header + rows(50, 55, suffix))
    read_once(follower.restart(), 55)


@pytest.mark.parametrize(
    "names",
    [
        ["log.csv.3", "log.csv.2", "log.csv.1"],
        ["log.csv.9", "log.csv.10", "log.csv.11"],
        ["log.3.csv", "log.2.csv", "log.1.csv"],
        ["log-1.csv", "log-2.csv", "log-3.csv"],
        ["log.csv-20251231", "log.csv-20260101", "log.csv-20260102"],
        ["log-2026-01-09T23-59.csv", "log-2026-01-10T00-00.csv", "log-2026-01-10T00-01.csv"],
    ],
)
@pytest.mark.parametrize("packed", [0, 2])
def test_several_rotations_while_stopped_are_read_in_order(log, follower, names, packed):
    follower.stop()
    append(log, rows(5, 10))
    old = [rotate(log, HEADER + rows(10 * n, 10 * n + 10), name) for n, name in enumerate(names, 1)]
    for file in reversed(old[:packed]):
        compress(file, keep_time=False)
    read_once(follower.restart(), 40)


@pytest.mark.parametrize("stopped", [False, True])
def test_a_longer_copy_continues_the_file(log, stopped):
    log.write_bytes(HEADER + rows(0, 1000))
    follower = Follower(log).drain()
    replace_by(log, HEADER + rows(0, 1010))
    read_once(follower.restart() if stopped else follower, 1010)


def test_a_file_that_is_saved_again_with_more_rows_is_continued(log, follower):
    log.rename(log.with_name("log.csv~"))
    for count in (0, 2, 7):
        log.write_bytes(HEADER + rows(0, count))
        follower.drain()
    read_once(follower, 7)


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("content", ["other", "shorter", "edited"])
def test_other_content_is_read_from_its_start_with_a_notice_that_lasts(log, stopped, content):
    log.write_bytes(old := HEADER + rows(0, 20_000))
    follower = Follower(log).drain()
    new = {"other": HEADER + rows(7, 9), "shorter": HEADER + rows(0, 9), "edited": old.replace(b"b9999,", b"c9999,")}
    replace_by(log, new[content])
    (follower.restart() if stopped else follower).wait()
    assert events_of(follower.all)[20_000:] == events_of(replayed(log))
    assert follower.restart().drain().codes == ["source_gap" if stopped else "source_repeats"]
    assert "counted twice" in follower.messages
    assert follower.restart(accept_loss=True).drain().restart().codes == []


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("hole", [0, 3 * 2**20])
def test_after_a_truncation_rows_are_read_under_the_known_header(log, stopped, hole):
    log.write_bytes(b"Export of Monday\nscore;right;left\n0,9;b0;a0\n")
    follower = Follower(log).drain()
    copy_and_truncate(log, shift(log))
    append(log, bytes(hole) + b"0,9;b1;a1\n")  # a writer that did not open it to append leaves a hole
    (follower.restart() if stopped else follower).drain().restart()
    append(log, b"0,9;b2;a2\n")
    read_once(follower, 3)
    assert set(follower.all.events.score) == {0.9}


def test_a_new_file_may_bring_a_title_and_another_header(log, follower):
    rotate(log, b"Export of Tuesday\n")
    follower.drain()
    append(log, b"right,left,score\nb5,a5,0.9\n")
    read_once(follower, 6)


def test_an_unknown_header_after_a_rotation_is_a_notice_and_no_exit(log, follower):
    rotate(log, b"one,other,p\n" + rows(5, 10))
    assert (follower.wait().numbers, follower.codes) == (list(range(10)), ["header_assumed"])


def test_an_unknown_header_at_the_start_is_a_stall_and_then_refused(log):
    log.write_bytes(b"one,other,p\n")
    follower = Follower(log).wait()
    assert (follower.codes, follower.source.lag) == (["source_stalled"], 12)
    append(log, rows(0, 9))
    with pytest.raises(InputError, match="--columns"):
        follower.drain()


def test_a_truncation_with_no_copy_is_a_notice(log, follower):
    log.write_bytes(rows(5, 7))
    assert (follower.wait().numbers, follower.codes) == (list(range(7)), ["source_gap"])
    assert "after its line 6" in follower.messages


def test_a_copy_made_before_the_last_rows_were_read_is_not_read_again(log, follower):
    shutil.copy(log, shift(log))
    append(log, rows(5, 7))
    follower.drain()
    log.write_bytes(rows(7, 9))
    assert (follower.wait().numbers, follower.codes) == (list(range(9)), ["source_gap"])


@pytest.mark.parametrize("then", ["stays", "restart", "moved away", "compressed", "a day"])
def test_late_writes_to_the_renamed_file_are_read(log, follower, tmp_path, then):
    with log.open("ab", buffering=0) as writer:
        (tmp_path / "old").mkdir()
        old = log.rename(tmp_path / "old/log.csv" if then == "moved away" else shift(log))
        log.write_bytes(HEADER + rows(5, 7))
        follower.wait(86_400 if then == "a day" else 0.6)
        if then == "compressed":
            compress(old)
        (follower.restart() if then == "restart" else follower).drain()
        writer.write(rows(7, 9))
    read_once(follower, 9)


def test_a_rotation_in_the_middle_of_a_look_keeps_the_order(log, follower, monkeypatch):
    def rotate_first(folder):
        monkeypatch.undo()
        append(log, rows(5, 7))
        rotate(log, HEADER + rows(7, 9))
        return os.scandir(folder)

    monkeypatch.setattr(os, "scandir", rotate_first)
    read_once(follower, 9)


def test_a_half_line_left_at_rotation_is_invalid_once_and_no_rejection(log, follower):
    append(log, b"a1,b1,0.")
    old = rotate(log, HEADER)
    follower.drain()
    append(log, rows(5, 7))
    follower.wait().restart().wait()
    compress(old)
    follower.wait()
    assert (follower.numbers, follower.codes, follower.source.lag) == (list(range(7)), ["source_gap"], 0)
    assert [str(bad) for bad in follower.all.invalid] == [f"{log}, line 7: the file was rotated before the line ended"]


def test_a_half_line_is_finished_in_the_old_file_or_the_new(log, follower):
    append(log, b"a5,b5,0.")
    old = rotate(follower.wait(60).path, HEADER)
    follower.wait(0.6)
    append(old, b"9\n")
    append(log, b"a6,b")
    copy_and_truncate(follower.drain().path, shift(log))
    append(log, b"6,0.9\n" + rows(7, 8))
    read_once(follower.restart(), 8)
    assert events_of(follower.all)[5:7] == [("a5", "b5", "0.9"), ("a6", "b6", "0.9")]


def test_a_whole_object_with_no_line_end_is_read_at_rotation(tmp_path):
    (log := tmp_path / "log.jsonl").write_bytes(rows(0, 3, ".jsonl")[:-1])
    follower = Follower(log).drain()
    rotate(log, rows(3, 5, ".jsonl"))
    read_once(follower, 5)


@pytest.mark.parametrize(
    ("loss", "read", "words"),
    [
        ("log.csv.3", [*range(5), *range(10, 40)], "after its line 6 may be missing"),
        ("log.csv.2", [*range(10), *range(20, 40)], "number 2 of"),
        ("zip", [*range(10), *range(20, 40)], "log.csv.2.zip cannot be opened or unpacked"),
        ("damage", [*range(10), *range(20, 40)], "log.csv.2.gz cannot be opened or unpacked"),
    ],
)
def test_a_rotated_file_that_has_gone_or_cannot_be_read_is_a_notice(log, follower, loss, read, words):
    follower.stop()
    append(log, rows(5, 10))
    for start in (10, 20, 30):
        rotate(log, HEADER + rows(start, start + 10))
    if loss == "zip":
        log.with_name("log.csv.2").rename(log.with_name("log.csv.2.zip"))
    elif loss == "damage":
        os.truncate(compress(log.with_name("log.csv.2")), 30)
    else:
        log.with_name(loss).unlink()
    assert (follower.restart().wait().numbers, follower.codes) == (read, ["source_gap"])
    assert words in follower.messages


def test_damage_far_into_a_compressed_file_is_a_notice(log, follower):
    rotate(log, HEADER + rows(5, 200_000))
    packed = compress(rotate(log, HEADER + rows(200_000, 200_001)))
    os.truncate(packed, packed.stat().st_size - 1000)
    numbers = follower.restart().wait().restart().wait().numbers
    assert (numbers, follower.codes) == ([*range(len(numbers) - 1), 200_000], ["source_gap"])
    assert f"after line {len(numbers) - 5:,} are missing" in follower.messages


def test_other_files_in_the_folder_are_left_alone(log):
    log.write_bytes(HEADER)
    follower = Follower(log).drain()
    for name in ("log-2.csv", "log2.csv", "log_gold.csv", "log.csv.tmp", "log.csv.bak", "logs.csv.1"):
        log.with_name(name).write_bytes(HEADER + rows(100, 110))
    append(log, rows(0, 5))
    follower.drain()
    rotate(log, HEADER + rows(5, 7))
    read_once(follower, 7)


def test_a_rotated_file_that_appears_from_elsewhere_is_named(log, follower):
    log.with_name("log.csv.4").write_bytes(HEADER + rows(100, 110))
    assert (follower.wait().numbers, follower.codes) == (list(range(5)), ["source_gap"])
    assert "log.csv.4 appeared" in follower.messages


def test_the_same_rows_after_a_rotation_are_read_again_with_a_notice(log, follower):
    rotate(log, log.read_bytes())
    assert (follower.wait().numbers, follower.codes) == ([*range(5)] * 2, ["source_repeats"])


def test_a_link_that_is_pointed_at_each_new_file_is_followed(tmp_path):
    log, follower = tmp_path / "log.csv", None
    for day in range(3):
        (file := tmp_path / f"log-2026010{day}.csv").write_bytes(HEADER)
        log.unlink(missing_ok=True)
        log.symlink_to(file)
        follower = follower or Follower(log).drain()
        append(file, rows(5 * day, 5 * day + 5))
    read_once(follower, 15)


def test_the_bookmark_is_bounded_and_holds_nothing_of_a_row(log, monkeypatch):
    monkeypatch.setattr(rotation, "FILES_REMEMBERED", 3)
    log.write_bytes(b"Secret title\n" + HEADER)
    follower = Follower(log).drain()
    for number in range(12):
        append(log, rows(number, number + 1).replace(b",b", b",secret"))
        os.utime(log, (1000 + number,) * 2)
        rotate(log, b"")
        follower.restart().drain()
    read_once(follower, 12)
    append(log, b"secret,half")
    assert len(json.loads(follower.drain().stored)["files"]) == 4
    assert "ecret" not in follower.stored


def test_a_missing_file_is_down_and_loses_nothing(log, follower, tmp_path):
    (away := tmp_path / "away").mkdir()
    log.rename(away / "log.csv")
    for _ in range(2):
        assert (follower.wait().source.up, follower.source.lag, follower.codes) == (False, None, ["source_down"])
        follower.restart()
    append((away / "log.csv").rename(log), rows(5, 7))
    read_once(follower, 7)


def test_a_file_that_may_not_be_opened_is_down_and_loses_nothing(log, follower, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    append(log, rows(5, 7))
    with monkeypatch.context() as patch:
        patch.setattr(type(log), "open", refuse)  # modes do not bind root
        assert (follower.restart().wait().source.up, follower.codes) == (False, ["source_down"])
    read_once(follower, 7)


def format_1_bookmark(text):
    count = min(len(text), 1024)
    return {"offset": len(text), "line": text.count(b"\n"), "fingerprint": zlib.crc32(text[:count] + text[-count:])}


@pytest.mark.parametrize("rotations", [0, 1, 3])
@pytest.mark.parametrize("read", [3, 500])
def test_a_bookmark_of_format_1_resumes(log, rotations, read):
    (before := log.with_name("log.csv.1")).write_bytes(HEADER + rows(900, 910))
    os.utime(before, (1000, 1000))
    log.write_bytes(HEADER + rows(0, read + 5))
    for start in range(read + 5, read + 5 + 5 * rotations, 5):
        copy_and_truncate(log, shift(log))
        append(log, rows(start, start + 5))
    follower = Follower(log, bookmark=format_1_bookmark(HEADER + rows(0, read))).drain().restart().wait()
    assert (follower.numbers, follower.codes) == (list(range(read, read + 5 + 5 * rotations)), [])


def test_a_bookmark_of_format_1_whose_file_has_gone_is_a_notice(log):
    follower = Follower(log, bookmark=format_1_bookmark(HEADER + rows(7, 9))).wait()
    assert (follower.numbers, follower.codes) == (list(range(5)), ["source_gap"])


def test_an_unclosed_quote_is_lag_and_then_one_invalid_line(log, follower):
    append(log, b'"x,y,0.9\n')
    assert (follower.wait().source.lag, follower.codes) == (9, ["source_stalled"])
    append(log, rows(5, 1005))
    assert (follower.wait().numbers, follower.source.lag, follower.codes) == (list(range(1005)), 0, [])
    assert follower.all.invalid[0].origin == f"{log}, line 7"
    assert [str(bad) for bad in follower.all.invalid] == [str(bad) for bad in replayed(log).invalid]


def test_a_writer_may_pause_inside_a_quoted_field(log):
    log.write_bytes(b'left,right,score,address\na0,b0,0.9,"1 High Street\nLeeds\n')
    follower = Follower(log).wait(600)
    assert (follower.numbers, follower.codes) == ([], ["source_stalled"])
    append(log, b'England"\n')
    read_once(follower, 1)


def test_a_line_that_is_too_long_is_one_invalid_event_over_restarts(log, follower):
    append(log, b"x" * 18 * 2**20)
    follower.drain().restart()
    append(log, b"x,y,0.9\n" + rows(5, 7))
    assert (follower.wait().numbers, follower.all.invalid_count) == (list(range(7)), 1)


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("log.csv", "left,right,is_same,name_l,name_r\n" + "a,b,no,Ann,Anne\n" * 9, {}),
        ("log.tsv", "\ufeffLEFT\tRIGHT\tSCORE\r\n" + "a\tb\t0.9\r\n\r\nbad\r\n" * 9, {}),
        ("log.csv", "a,b,0.9\nc,d,0.1\n" * 9, {"header": ("left", "right", "score"), "sides": ("A", "B")}),
        ("log.csv", "left,right,score\na,b,0.9\n" + "c,d,\n" * 30, {}),
        ("log", '{"left": "a", "fields": {"x": "1"}}\n{"record": "b", "cluster": 1, "fields": {"y": "2"}}\n' * 9, {}),
    ],
)
def test_events_notices_inputs_and_fields_are_those_of_a_replay(tmp_path, monkeypatch, name, text, options):
    monkeypatch.setattr(rotated_files, "READ_BYTES", 41)
    (log := tmp_path / name).write_bytes(text.encode())
    expected, follower = (
        replayed(log, reading := ReadContext(fields=None, **options)),
        Follower(log, fields=None, **options),
    )
    while follower.restart().step() and (follower.step() or True) and follower.source.lag:
        follower.step()
    found, notices = follower.restart().drain().all, follower.reading.notices
    assert (events_of(found), found.invalid) == (events_of(expected), expected.invalid)
    assert (notices.all, notices.inputs) == (reading.notices.all, reading.notices.inputs)
    assert (found.fields and found.fields.to_pylist()) == (expected.fields and expected.fields.to_pylist())


def test_watch_follows_through_rotations_and_a_kill(watch, log, tmp_path):
    append(log, b"bad\na5,b5,0.")
    watcher = watch(log, "--state", tmp_path / "state")
    assert watcher.summary_at(5)["invalid"] == 1
    assert json.loads((tmp_path / "state/invalid.jsonl").read_text())["origin"] == f"{log}, line 7"
    append(log.rename(shift(log)), b"9\n")
    log.write_bytes(HEADER + rows(6, 8))
    watcher.wait_for("er_events_total", 8)
    watcher.kill()
    append(log, rows(8, 10))
    copy_and_truncate(log, copy := shift(log))
    compress(copy)
    append(log, rows(10, 12))
    found = watch(log, "--state", tmp_path / "state").summary_at(12)
    assert (found["accepted"], found["records"], found["invalid"]) == (12, 24, 1)
    assert [notice["code"] for notice in found["notices"]] == ["invalid_events"]


def test_standard_input_gets_past_an_unclosed_quote_and_is_down_at_its_end(watch, log):
    append(log, b'"x,y,0.9\n' + rows(5, 9))
    watcher = watch("-", stdin=subprocess.PIPE)
    with watcher.process.stdin as pipe:
        pipe.write(log.read_bytes())
        pipe.flush()
        assert watcher.summary_at(9)["invalid"] == audit(log, on_invalid="skip").invalid == 1
    wait_for(lambda: "standard input has ended" in watcher.log)
    watcher.wait_for("er_source_up", 0)


def test_rows_under_a_second_header_stay_invalid_after_a_restart(log, monkeypatch):
    monkeypatch.setattr(rotated_files, "READ_BYTES", 4096)  # a restart reads again only the file's first block
    append(log, rows(5, 1000) + b"left,score,right\n")
    follower = Follower(log).drain().restart()
    append(log, b"x,0.9,7\n" + HEADER + rows(1000, 1001))
    assert follower.drain().numbers == list(range(1001))
    assert len(follower.stop().all.invalid) == 1
