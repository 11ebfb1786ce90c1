"""The dashboards, the rules and the compose file; and all of them at work with real servers."""

import json
import re
import subprocess
from contextlib import ExitStack

import yaml

from dashboards import generate
from tests.helpers import COMMAND, ROOT, fetch, free_port, program, wait_for
from tests.live.notify.test_sender import webhook
from tests.servers import Topic, prometheus, running


def load(path):
    return yaml.safe_load((ROOT / path).read_text())


PANELS = [panel for panel in json.loads(generate.PATH.read_text())["panels"] if panel["type"] != "row"]
RULES = load("dashboards/alerts.yml")["groups"][0]["rules"]
SERVICES = load("docker/compose.yml")["services"]


def test_the_committed_dashboard_is_current_and_every_panel_is_explained():
    assert generate.PATH.read_text() == generate.generate()
    assert all(panel["description"] and panel["fieldConfig"]["defaults"]["unit"] for panel in PANELS)


def test_panels_and_rules_name_only_metrics_that_are_exported():
    source = (ROOT / "er_monitor/outputs/prometheus_metrics.py").read_text()
    expressions = [*(rule["expr"] for rule in RULES), *(each["expr"] for panel in PANELS for each in panel["targets"])]
    named = {name.removesuffix("_bucket") for name in re.findall(r"\ber_\w+", " ".join(expressions))}
    assert "er_run_passed" in named
    assert named <= set(re.findall(r'"(er_\w+)"', source))


def test_the_heatmaps_exponent_is_in_a_mode_that_uses_it():
    colours = [panel["options"]["color"] for panel in PANELS if panel["type"] == "heatmap"]
    assert {(each["mode"], each["scale"], each["exponent"]) for each in colours} == {("opacity", "exponential", 0.2)}


def test_every_rule_has_a_test_and_a_runbook_entry():
    tested = {
        case["alertname"] for test in load("dashboards/alerts.test.yml")["tests"] for case in test["alert_rule_test"]
    }
    assert tested == {rule["alert"] for rule in RULES}
    for rule in RULES:
        assert rule["annotations"]["runbook_url"].endswith(f"/alerts.md#{rule['alert'].lower()}")
        assert f"### {rule['alert']}\n" in (ROOT / "docs/alerts.md").read_text()


def test_the_rules_pass_promtool():
    done = subprocess.run(
        [program("promtool"), "test", "rules", ROOT / "dashboards/alerts.test.yml"], capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_compose_pins_its_images_keeps_to_loopback_and_mounts_real_files():
    for service in SERVICES.values():
        assert "build" in service or service["image"].partition(":")[2].lstrip("v")[0].isdigit()
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert "build" not in service or service["init"]
        assert "ports" not in service or "healthcheck" in service
        mounts = [volume.partition(":")[0] for volume in service.get("volumes", []) if volume.startswith(".")]
        assert all((ROOT / "docker" / mount).is_file() for mount in mounts)


def test_compose_accepts_the_file():
    done = subprocess.run(
        [program("docker-compose"), "-f", ROOT / "docker/compose.yml", "config", "-q"], capture_output=True
    )
    assert done.returncode == 0, done.stderr


def test_a_black_hole_pages_and_resolves_through_the_whole_stack(apache_kafka, watch, tmp_path):
    topic, hook, alertmanager = Topic(apache_kafka.address), free_port(), f"127.0.0.1:{free_port()}"
    local = {
        "kafka://kafka:9092/decisions": topic.url,
        "/gold/gold": f"{tmp_path}/gold",
        "=/state": f"={tmp_path}/state",
        "600": "25",
    }

    def command_of(service):
        words = [word for word in SERVICES[service]["command"] if not word.startswith("--listen")]
        for theirs, ours in local.items():
            words = [word.replace(theirs, ours) for word in words]
        return words

    subprocess.run([*COMMAND, *command_of("gold")], check=True)
    monitor = watch(*command_of("monitor")[1:])
    config, routing = load("docker/prometheus.yml"), load("docker/alertmanager.yml")
    config["global"] |= {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["global"]["external_labels"]["er_monitor_url"] = monitor.url
    (tmp_path / "rules.yml").write_text(
        (ROOT / "dashboards/alerts.yml").read_text().replace("ing_for: 5m", "ing_for: 2s")
    )
    config["rule_files"] = [str(tmp_path / "rules.yml")]
    config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager]}]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{monitor.port}"]}]
    routing["route"] |= {"group_wait": "0s", "group_interval": "1s"}

    def heard(status):
        alerts = (alert for post in received for alert in post["alerts"])
        found = (alert for alert in alerts if alert["labels"]["alertname"] == "ERBlackHoleGrowing")
        return next((alert for alert in found if alert["status"] == status), None)

    with ExitStack() as stack:
        received = stack.enter_context(webhook(hook))
        routing["receivers"][0]["webhook_configs"] = [{"url": f"http://127.0.0.1:{hook}/"}]
        (tmp_path / "alertmanager.yml").write_text(json.dumps(routing))
        flags = (
            f"--config.file={tmp_path}/alertmanager.yml --storage.path={tmp_path}/am "
            f"--web.listen-address={alertmanager}"
        )
        binary = program("prometheus-alertmanager", "alertmanager")
        stack.enter_context(running(tmp_path / "am.log", binary, *flags.split(), "--cluster.listen-address="))
        ask = stack.enter_context(prometheus(tmp_path, config))
        wait_for(lambda: ask("query", query="er_ready == 1")["result"] and ask("alertmanagers")["activeAlertmanagers"])
        producer = stack.enter_context(running(tmp_path / "producer.log", *COMMAND, *command_of("producer")))

        assert fetch(wait_for(lambda: heard("firing"))["annotations"]["explain_url"])[0] == 200
        assert producer.wait(120) == 0
        wait_for(lambda: heard("resolved") and not ask("query", query="er_black_holes > 0")["result"])
        now = ask("query", query="time()")["result"][0]
        for target in (target for panel in PANELS for target in panel["targets"]):
            expression = target["expr"].replace("$job", "er-monitor").replace("$__rate_interval", "20s")
            found = ask("query_range", query=expression, start=now - 120, end=now, step=1)["result"]
            assert bool(found) != ("er_run_" in expression or "er_below_minimum" in expression), expression


def test_a_backfilled_replay_can_be_queried(cli, tmp_path):
    promtool, log, gold = program("promtool"), tmp_path / "log.jsonl", tmp_path / "gold.csv"
    cli("demo", "--write-log", log, "--write-gold", gold)
    summary = cli("replay", log, "--gold", gold, "--out", tmp_path, "--openmetrics", "--json").json
    subprocess.run(
        [promtool, "tsdb", "create-blocks-from", "openmetrics", tmp_path / "metrics.om", tmp_path / "tsdb"],
        check=True,
    )
    with prometheus(tmp_path, {}) as ask:

        def at_the_end(query):
            return float(
                ask("query", query=query, time=json.loads(log.read_text().splitlines()[-1])["time"])["result"][0][
                    "value"
                ][1]
            )

        assert at_the_end("er_records") == summary["records"]
        assert at_the_end('er_entity_composition_bucket{le="1.0"}') == summary["ec"]["1"]
        assert at_the_end("max(max_over_time(er_black_hole_records[1d]))") > 100
