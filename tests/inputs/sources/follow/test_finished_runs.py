"""Which of a folder's runs count as finished."""

import pytest

from er_monitor.inputs.sources.follow.finished_runs import FinishedRuns

ROWS = "left,right\na,b\n"


@pytest.fixture
def look(tmp_path):
    """Look at the folder at a time, and give the names of the finished runs."""
    now = [0]
    runs = FinishedRuns(tmp_path, lambda: now[0])

    def at(seconds, name="", stamp=""):
        now[0] = seconds
        at.found = runs.after(name, stamp)
        return [run.name for run in at.found]

    return at


def test_runs_come_in_natural_order_once_they_have_stopped_changing(look, file):
    for name in ("run-10.csv", "run-9.csv", ".hidden.csv", "_SUCCESS", "run-11.csv.tmp"):
        file(name, ROWS)
    assert look(0) == []
    file("run-9.csv", ROWS + "c,d\n")
    assert (look(2), look(4)) == ([], ["run-9.csv", "run-10.csv"])


def test_a_file_that_ends_in_mid_line_and_an_unmarked_folder_get_longer(look, file):
    file("1.csv", ROWS + "c,")
    file("2/pairs.csv", ROWS)
    assert (look(0), look(9), look(10)) == ([], [], ["1.csv", "2"])


def test_once_a_folder_has_a_marker_later_ones_need_it_too(look, file):
    for name in ("1/part-0.csv", "1/_SUCCESS", "2/part-0.csv", "3/part-0.csv", "3/_SUCCESS"):
        file(name, ROWS)
    assert (look(0), look(1000)) == ([], ["1", "3"])
    file("2/_SUCCESS", "")
    assert (look(1001), look(1003)) == (["1"], ["1", "2", "3"])


def test_a_folder_that_spark_is_writing_is_not_finished(look, file):
    file("1/_temporary/0/part-1.csv", ROWS)
    file("1/part-0.csv", ROWS)
    assert (look(0), look(1000)) == ([], [])


def test_only_later_runs_follow_one_that_was_taken_unless_it_is_rewritten(look, file):
    file("1.csv", ROWS)
    file("2.csv", ROWS)
    assert (look(0), look(2)) == ([], ["1.csv", "2.csv"])
    taken = look.found[1].name, look.found[1].stamp
    assert look(3, *taken) == []
    file("2.csv", ROWS + "c,d\n")
    assert (look(4, *taken), look(6, *taken)) == ([], ["2.csv"])
