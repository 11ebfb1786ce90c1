import os
import pty
import signal
import subprocess
import sys

import pyarrow as pa

from er_monitor import Monitor
from er_monitor.live.demo_pipeline import simulate
from tests.helpers import fetch, wait_for


def test_the_story_has_both_failures_and_is_ok_between_them():
    story = simulate()
    gold = pa.table(dict(zip(("record", "entity"), zip(*story.gold, strict=True), strict=True)))
    monitor, done, seen = Monitor(gold=gold, sampling="entities", unseen="ignore"), 0, []
    for position in (200, story.bug_at, story.repair_at, story.outage_at, story.fix_at, len(story.events)):
        monitor.extend(story.events[done:position])
        now, done = monitor.snapshot(), position
        seen.append({alert.kind for alert in now.alerts if alert.is_open})
        assert seen[-1] or (now.verdict == "ok" and {notice.code for notice in now.notices} <= {"gold_unseen"})
    assert seen == [set(), set(), {"black_hole"}, set(), {"lost_matches"}, set()]


def test_its_page_has_no_notice_while_the_gold_is_still_ahead_of_the_log(watch):
    demo = watch("--duration", 600, command="demo")
    wait_for(lambda: demo.metrics().get("er_events_total", 0) > 400, 120)
    assert "gold_unseen" not in fetch(demo.url)[1]


def test_on_a_terminal_it_keeps_serving_until_it_is_interrupted(tmp_path):
    script = "from er_monitor.live.commands import demo; demo.DEFAULT_SECONDS = 1;"
    script += "from er_monitor.cli import main; raise SystemExit(main())"
    reader, terminal = pty.openpty()
    os.set_blocking(reader, False)
    with (log := tmp_path / "log").open("w") as errors:
        command = [sys.executable, "-c", script, "demo", "--listen", "127.0.0.1:0"]
        demo = subprocess.Popen(command, stdout=terminal, stderr=errors)
    shown = bytearray()

    def said(words):
        try:
            shown.extend(os.read(reader, 2**16))
        except BlockingIOError:
            return words in log.read_text() + shown.decode(errors="replace")
        return False

    try:
        wait_for(lambda: said("until you press Ctrl-C"), 120)
        assert demo.poll() is None
        demo.send_signal(signal.SIGINT)
        wait_for(lambda: said("\0") or demo.poll() is not None, 60)
        assert demo.returncode == 0
    finally:
        demo.kill()
        os.close(reader)
        os.close(terminal)
