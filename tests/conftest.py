import compileall
import json
import os
import shutil
from typing import NamedTuple

import pyarrow.csv
import pytest
from confluent_kafka import Producer
from playwright.sync_api import sync_playwright

from er_monitor.cli import main
from er_monitor.core.engine import warm_up
from tests.helpers import DATA, ROOT, Watcher, require, write_lines
from tests.servers import ApacheKafka, Topic

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"apache_kafka", "postgres", "spark", "s3", "browser"} & {*item.fixturenames}:
            item.add_marker("servers")


@pytest.fixture(scope="session", autouse=True)
def _compiled():
    """Compile once, so that the processes that tests start find the code and the engine in their caches."""
    compileall.compile_dir(ROOT / "er_monitor", quiet=1)
    warm_up()


@pytest.fixture(scope="session")
def data():
    require(DATA.is_dir(), "the real logs (set ER_MONITOR_DATA; see docs/development.md)")
    return DATA


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 1), self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def saved(tmp_path):
    """Save an Arrow table as NAME.csv, or a list of events as NAME.jsonl."""

    def save(name, content):
        if isinstance(content, pyarrow.Table):
            pyarrow.csv.write_csv(content, path := tmp_path / f"{name}.csv")
            return path
        return write_lines(tmp_path / f"{name}.jsonl", content)

    return save


@pytest.fixture
def watch(tmp_path):
    started = []

    def start(*arguments, **options):
        started.append(Watcher(tmp_path / f"watch-{len(started)}.log", *arguments, **options))
        return started[-1]

    yield start
    for watcher in started:
        watcher.kill()
        assert "Traceback" not in watcher.log


@pytest.fixture(scope="session")
def apache_kafka(tmp_path_factory):
    broker = ApacheKafka(tmp_path_factory.mktemp("kafka"))
    broker.start()
    yield broker
    broker.kill()


@pytest.fixture
def topic():
    """A topic of four partitions: on librdkafka's mock, or on the broker that ER_MONITOR_TEST_BROKER names."""
    if address := os.environ.get("ER_MONITOR_TEST_BROKER"):
        yield Topic(address, partitions=4)
        return
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = host.list_topics(timeout=10).brokers.values()
    made = Topic(f"{broker.host}:{broker.port}", create=False)
    host.list_topics(made.name, timeout=10)  # the mock makes a topic when it is first named
    yield made


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("ER_MONITOR_TEST_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    require(path, "Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser):
    """Open a page. The test fails on any console error or outside request."""
    page, trouble, own = browser.new_page(), [], []
    page.set_default_navigation_timeout(120_000)  # Spark may be running beside it
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on(
        "request",
        lambda request: request.url.startswith((*own, "data:", "blob:")) or trouble.append(request.url),
    )

    def go(url, width=1280):
        own.append(url)
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(url)
        return page

    yield go
    page.close()
    assert trouble == []
