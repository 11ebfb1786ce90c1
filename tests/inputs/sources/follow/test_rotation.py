"""Whatever is done to a log's file, and whenever the monitor looks or restarts, it reads what a replay does."""

import json
import os
import random
import time
from itertools import count
from pathlib import Path

import pytest

from er_monitor.inputs.sources.follow import rotated_files
from er_monitor.inputs.sources.follow.part_folder import PartFolder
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
    shift,
)

# For a longer search: ER_MONITOR_TEST_ROTATION_SEEDS=1000
SEEDS = int(os.environ.get("ER_MONITOR_TEST_ROTATION_SEEDS", "15"))


class Writer:
    """A pipeline and its log rotation. `whole` is the log as one file would hold it."""

    def __init__(self, path, rng):
        self.path, self.rng, self.is_csv, self._numbers = path, rng, path.suffix == ".csv", count()
        self.header = HEADER if self.is_csv else b""
        self.whole, self.rest = self.header, b""
        self.naming, self._rotations = rng.choice(["down", "up", "dated", "infix"]), count(1)
        self.repeats_header = rng.random() < 0.7
        self.plain = []  # the inodes of rotated files that are still to be compressed
        path.write_bytes(self.header)

    def _line(self):
        number, score = next(self._numbers), self.rng.choice([0.125, 0.75, 0.9])
        if self.rng.random() < 0.05:
            return b"bad line number %d\n" % number if self.is_csv else b'{"bad": %d}\n' % number
        if self.is_csv:
            return f"a{number},b{self.rng.randrange(20)},{score}\n".encode()
        return (
            json.dumps({"left": f"a{number}", "right": f"b{self.rng.randrange(20)}", "score": score}).encode() + b"\n"
        )

    def text(self, lines):
        fresh = b"".join(self._line() for _ in range(lines))
        text, self.rest = self.rest + fresh, b""
        self.whole += fresh
        return text

    def _rotated_name(self):
        number, path = next(self._rotations), self.path
        if self.naming == "down":
            return shift(path)
        names = {
            "up": f"{path.name}.{number}",
            "dated": f"{path.name}-{20260100 + number}",
            "infix": f"{path.stem}-2026-01-{number:02}{path.suffix}",
        }
        return path.with_name(names[self.naming])

    def _begin(self):
        append(self.path, self.header if self.repeats_header else b"")

    def write(self, look):
        append(self.path, self.text(self.rng.randint(1, 6)))

    def half_line(self, look):
        append(self.path, self.text(0))
        line = self.text(1)
        cut = self.rng.randrange(1, len(line))
        append(self.path, line[:cut])
        self.rest = line[cut:]

    def rename(self, look):
        """The writer goes on in the renamed file for a while, and the new one may be late."""
        old = self.path.rename(self._rotated_name())
        look()
        if self.rng.random() < 0.5:
            self._begin()
            look()
        append(old, self.text(self.rng.randint(0, 2)))
        look()
        if not self.path.exists():
            self._begin()

    def copy_and_truncate(self, look):
        """A line may be cut in two by it, where the halves cannot be mistaken: after the first field of CSV."""
        if self.is_csv and (self.repeats_header or self.rest.count(b",") != 1):
            append(self.path, self.text(0))
        if not self.is_csv and (len(self.rest) < 20 or b"bad" in self.whole[-20:]):
            append(self.path, self.text(0))
        copy = self._rotated_name()
        copy.write_bytes((data := self.path.read_bytes())[: self.rng.randint(0, len(data))])
        look()
        copy.write_bytes(data)
        look()
        copy_and_truncate(self.path, copy)
        look()
        self._begin()
        if self.rest:
            append(self.path, self.text(1))

    def compress(self, look):
        """The oldest first, and it may be seen half done."""
        plain = [file for file in self.path.parent.iterdir() if file != self.path and file.suffix not in PACKERS]
        if plain:
            plain.sort(key=lambda file: (len(file.name), file.name), reverse=self.naming == "down")
            suffix = self.rng.choice(list(PACKERS))
            plain[0].with_name(plain[0].name + suffix).write_bytes(PACKERS[suffix](plain[0].read_bytes())[:15])
            look()
            compress(plain[0], suffix)

    def longer_copy(self, look):
        replace_by(self.path, self.path.read_bytes() + self.text(self.rng.randint(0, 3)))

    def rewrite_in_place(self, look):
        data = self.path.read_bytes() + self.text(self.rng.randint(0, 3))
        self.path.write_bytes(data[: (cut := self.rng.randint(0, len(data)))])
        look()
        append(self.path, data[cut:])


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_mix_of_writes_rotations_and_restarts_ends_as_a_replay(tmp_path, monkeypatch, suffix, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(rotated_files, "READ_BYTES", rng.choice([50, 300, 2**20]))
    (folder := tmp_path / "logs").mkdir()
    writer = Writer(folder / f"log{suffix}", rng)
    follower, eagerness, replacements = Follower(writer.path).drain(), rng.choice([0.1, 0.5, 0.9]), 0

    def look():
        if rng.random() < 0.15:
            follower.restart()
        if rng.random() < eagerness:
            for _ in range(rng.choice([1, 2, 50])):
                if not follower.step():
                    break

    def other_content(look):
        """Nothing can be known of what was unread, so the follower has caught up; it must still say what happened."""
        nonlocal replacements
        append(writer.path, writer.text(2))
        follower.drain()
        replace_by(writer.path, writer.header + writer.text(3))
        follower.wait()
        replacements += 1

    actions = [writer.write] * 3 + [writer.half_line, writer.rename, writer.copy_and_truncate, writer.compress] * 2
    actions += [writer.longer_copy, writer.rewrite_in_place] + [other_content] * (seed % 3 == 0)
    for _ in range(30):
        rng.choice(actions)(look)
        look()
    writer.write(look)
    follower.wait(100).restart().wait(100).stop()

    (whole := tmp_path / f"whole{suffix}").write_bytes(writer.whole)
    expected = replayed(whole)
    assert events_of(follower.all) == events_of(expected), follower.messages
    assert follower.all.invalid_count == expected.invalid_count
    assert (follower.source.up, follower.source.lag) == (True, 0)
    assert ("was replaced by other content" in follower.messages) == bool(replacements)
    # A file with no rows that is replaced while the monitor is stopped leaves nothing to know it by.
    due = ("was replaced by other content", "had no rows when the monitor stopped")
    assert [line for line in follower.messages.splitlines() if not any(words in line for words in due)] == []


class PartWriter(Writer):
    """A pipeline that writes a folder of parts, and a job that tidies the folder. Only the newest part grows."""

    def __init__(self, folder, suffix, rng, clock):
        super().__init__(folder / f"part-0{suffix}", rng)
        self.folder, self.clock, self.older = folder, clock, []

    def _write(self, path, data):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        os.utime(path, (self.clock(),) * 2)

    def _finish_part(self):
        append(self.path, self.text(1))
        self.older.append(self.path)
        return self.folder / f"part-{next(self._rotations)}{self.path.suffix}"

    def new_part(self, look):
        self.path = self._finish_part()
        self.path.write_bytes(b"")
        look()
        append(self.path, self.header)

    def compressed_part(self, look):
        """A whole part arrives compressed, and may be seen half written."""
        packed = Path(f"{self._finish_part()}.gz")
        data = PACKERS[".gz"](self.header + self.text(3))
        self._write(packed, data[:15])
        look()
        self._write(packed, data)
        self.older.append(packed)
        self.path = self.folder / f"part-{next(self._rotations)}{self.path.suffix}"
        self.path.write_bytes(self.header)

    def compress(self, look):
        if plain := [part for part in self.older if part.suffix not in PACKERS]:
            part, suffix = self.rng.choice(plain), self.rng.choice([".gz", ".bz2", ".zst"])
            self._write(Path(f"{part}{suffix}"), PACKERS[suffix](part.read_bytes())[:15])
            look()
            self.older[self.older.index(part)] = compress(part, suffix)

    def move(self, look):
        """The oldest first, so that the names still give the order. It is a rename, or a copy and a deletion."""
        for at, part in [(at, part) for at, part in enumerate(self.older) if part.parent == self.folder][:1]:
            (target := self.folder / "archive" / part.name).parent.mkdir(exist_ok=True)
            if self.rng.random() < 0.5 and self.was_read(part):
                self._write(target, (data := part.read_bytes())[: self.rng.randrange(len(data))])
                look()
                self._write(target, data)
                look()
            self.older[at] = part.replace(target)

    def rewrite_in_place(self, look):
        data = self.path.read_bytes() + self.text(self.rng.randint(0, 3))
        self._write(self.path, data[: (cut := self.rng.randint(0, len(data)))])
        look()
        append(self.path, data[cut:])


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_mix_of_growing_compressed_and_moved_parts_and_kills_ends_as_a_replay(tmp_path, monkeypatch, suffix, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(rotated_files, "READ_BYTES", rng.choice([50, 300, 2**20]))
    (folder := tmp_path / "parts").mkdir()
    follower, eagerness = Follower(folder, PartFolder, now=time.time() + 1000), rng.choice([0.1, 0.5, 0.9])
    writer = PartWriter(folder, suffix, rng, lambda: follower.now)
    writer.was_read = lambda part: part.name in json.loads(follower.stored)

    def look():
        if rng.random() < 0.1:  # a kill, before the journal has the batch that was read last
            follower.source.step()
            follower.restart()
        if rng.random() < 0.1:
            follower.restart()
        if rng.random() < eagerness:
            for _ in range(rng.choice([1, 2, 50])):
                if not follower.step():
                    break

    actions = [writer.write] * 3 + [writer.half_line, writer.new_part, writer.compress, writer.move] * 2
    actions += [writer.compressed_part, writer.longer_copy, writer.rewrite_in_place]
    for _ in range(30):
        rng.choice(actions)(look)
        if rng.random() < 0.3:
            follower.wait(20).wait(20) if rng.random() < 0.5 else follower.restart()
        look()
    writer.write(look)
    follower.wait(100).wait(100).restart().wait(100).stop()

    (whole := tmp_path / f"whole{suffix}").write_bytes(writer.whole)
    expected = replayed(whole)
    assert events_of(follower.all) == events_of(expected) == events_of(replayed(folder)), follower.messages
    assert follower.all.invalid_count == expected.invalid_count
    assert (follower.source.up, follower.source.lag, follower.messages) == (True, 0, "")
