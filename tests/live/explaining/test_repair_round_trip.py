"""A real log's repairs, sent back through each kind of source, end at `ok` and page nobody on the way."""

import gzip
import json
import subprocess
from pathlib import Path

import pytest

from tests.helpers import fetch, program, wait_for
from tests.servers import Topic, json_service, prometheus

RULES = Path(__file__).parents[3] / "dashboards/alerts.yml"
EVENTS = 392_623


@pytest.mark.servers
@pytest.mark.parametrize("way", ["file", "post", "kafka"])
def test_the_recommended_repairs_end_at_ok_with_no_new_alert(way, data, watch, tmp_path, request):
    log = tmp_path / "log.csv"
    log.write_bytes(gzip.decompress((data / "logs/historical_50k_no_tf.csv.gz").read_bytes()))
    topic = Topic(request.getfixturevalue("apache_kafka").address) if way == "kafka" else None
    sources = {"file": [log], "post": [log, "http"], "kafka": [log, topic and topic.url]}[way]
    messages = []

    def receive(_path, _headers, body):
        messages.append(json.loads(body))
        return 200, {}

    with json_service(receive) as hook:
        notify = hook.replace("http", "json")
        watcher = watch(*sources, "--threshold", 0.9, "--state", tmp_path / "state", "--notify", notify)
        before = watcher.summary_at(EVENTS)
        wait_for(lambda: messages)
        (tmp_path / "rules.yml").write_text(RULES.read_text().replace("ing_for: 5m", "ing_for: 1s"))
        config = {
            "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
            "rule_files": [str(tmp_path / "rules.yml")],
            "scrape_configs": [{"job_name": "er-monitor", "static_configs": [{"targets": [watcher.url[7:]]}]}],
        }
        with prometheus(tmp_path, config) as ask:

            def firing(query='ALERTS{alertstate="firing"}'):
                return {each["metric"]["alertname"] for each in ask("query", query=query)["result"]}

            wait_for(lambda: firing() == {"ERBlackHoleSuspected"})
            position = EVENTS
            told = len(messages)
            for alert in (each for each in before["alerts"] if each["resolved_at"] is None):
                status, rows = fetch(f"{watcher.url}/api/repair?alert={alert['id']}&format=log&source={len(sources)}")
                assert status == 200, rows
                if way == "file":
                    with log.open("a") as file:
                        file.write(rows)
                elif way == "post":
                    command = [program("curl"), "-sf", "--data-binary", "@-", f"{watcher.url}/api/events"]
                    subprocess.run(command, input=rows, text=True, check=True, capture_output=True)
                else:
                    topic.send(rows.encode().splitlines())
                after = watcher.summary_at(position := position + len(rows.splitlines()))
            wait_for(lambda: not firing() and messages[-1]["type"] == "success")
            assert firing('ALERTS{alertstate="firing"}[1h]') == {"ERBlackHoleSuspected"}

    assert position - EVENTS > 2000 and after["verdict"] == "ok"
    assert [each["id"] for each in after["alerts"]] == [each["id"] for each in before["alerts"]]
    changes = map(json.loads, (tmp_path / "state/alerts.jsonl").read_text().splitlines())
    assert {each["change"] for each in changes if each["position"] > EVENTS} == {"resolved"}
    assert not any(word in json.dumps(messages[told:]).lower() for word in ("drift", "opened", "new"))
