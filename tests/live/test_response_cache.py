from concurrent.futures import ThreadPoolExecutor
from threading import Event

from er_monitor.live.response_cache import CachedPage, CoalescedResult
from tests.helpers import wait_for


def test_a_crowd_shares_one_page_and_a_lone_reader_gets_a_fresh_one():
    numbers = iter(range(1000))
    page = CachedPage(lambda: str(next(numbers)))
    assert [page.get() for _ in range(4)] == ["0", "1", "2", "3"]
    assert len({page.get() for _ in range(200)}) <= 3


def test_readers_who_wait_share_a_result_that_is_newer_than_their_request():
    begun, go, numbers = Event(), Event(), iter(range(1000))

    def work():
        begun.set()
        go.wait()
        return next(numbers)

    shared = CoalescedResult(work, lambda: 0)
    with ThreadPoolExecutor(11) as pool:
        first = pool.submit(shared.get)
        begun.wait()
        later = [pool.submit(shared.get) for _ in range(10)]
        wait_for(lambda: all(each.running() for each in later))
        go.set()
    assert first.result() == 0
    assert {each.result() for each in later} <= {1, 2}
