"""The helper that shares work among threads."""

import threading

import pytest

from fusec import parallel
from fusec.parallel import mapped


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(parallel, "usable_cores", lambda: 3)
    before = threading.enumerate()
    yield
    assert set(threading.enumerate()) <= set(before)


def test_each_core_works_and_results_keep_their_order():
    together = threading.Barrier(3, timeout=60)
    results = mapped(lambda x: (together.wait(), x, threading.get_ident())[1:], range(9))
    assert [x for x, _ in results] == list(range(9))
    assert len({thread for _, thread in results}) == 3


def test_work_starts_before_the_items_end():
    started = threading.Event()

    def items():
        yield from (0, 1)
        yield started.wait(60)

    assert mapped(lambda x: started.set() or x, items()) == [0, 1, True]


@pytest.mark.parametrize("count", [0, 1])
def test_one_item_starts_no_thread(count):
    assert mapped(lambda _: threading.active_count(), range(count)) == count * [
        threading.active_count()
    ]


def test_threads_that_are_refused_are_done_without(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert mapped(abs, range(0, -5, -1)) == [0, 1, 2, 3, 4]


def test_an_error_in_the_function_or_in_the_items_reaches_the_caller():
    def interrupted():
        yield from range(5)
        raise KeyboardInterrupt

    with pytest.raises(ZeroDivisionError):
        mapped(lambda x: 1 / x, range(-20, 20))
    with pytest.raises(KeyboardInterrupt):
        mapped(abs, interrupted())
