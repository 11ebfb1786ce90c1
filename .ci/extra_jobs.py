"""The main job of each extra, run through the command line. `.ci/extras` calls it where only that extra is installed.

Usage: extra_jobs.py EXTRA | --list
"""

import json
import os
import subprocess
import sys
import tomllib
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from queue import Queue
from tempfile import TemporaryDirectory
from threading import Thread

COMMAND = Path(sys.executable).with_name("er-monitor")
CHAIN = {"left": ["a", "b", "c"], "right": ["b", "c", "d"]}  # one cluster of four records


def replay(*arguments):
    output = subprocess.run([COMMAND, "replay", *arguments, "--json"], stdout=subprocess.PIPE, check=True, timeout=600)
    summary = json.loads(output.stdout)
    assert (summary["decisions"], summary["largest_cluster"]) == (3, 4), summary


def write_log(folder):
    rows = (f"{left},{right},0.9\n" for left, right in zip(*CHAIN.values(), strict=True))
    (log := folder / "log.csv").write_text("left,right,score\n" + "".join(rows))
    return log


def serve(answer):
    """Start a web server on loopback that replies with `answer(path, body)` as JSON, and return its address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = answer(self.path, self.rfile.read(int(self.headers["Content-Length"] or 0)))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    Thread(target=server.serve_forever, daemon=True).start()
    return f"127.0.0.1:{server.server_port}"


def none(folder):
    replay(write_log(folder), "--out", folder / "report")


def delta(folder):
    import deltalake
    import pyarrow as pa

    rows = {"left": [*CHAIN["left"], "x"], "right": [*CHAIN["right"], "a"], "score": [0.9] * 4, "time": [1, 2, 3, 4]}
    deltalake.write_deltalake(folder, pa.table(rows))
    deltalake.DeltaTable(folder).delete("time = 4")
    replay(folder)


def notify(folder):
    received = Queue()
    url = f"json://{serve(lambda _, body: received.put(json.loads(body)))}"
    arguments = write_log(folder), "--max-size", "3", "--listen", "127.0.0.1:0", "--notify", url
    with subprocess.Popen([COMMAND, "watch", *arguments]) as watch:
        try:
            assert "black hole" in received.get(timeout=300)["title"]
        finally:
            watch.terminate()


def registry(folder):
    """One message in each of Avro, Protobuf and JSON Schema, on librdkafka's mock broker."""
    from confluent_kafka import Producer
    from google.protobuf import descriptor_pb2

    avro = {"type": "record", "name": "Pair", "fields": [{"name": side, "type": "string"} for side in CHAIN]}
    fields = [{"name": side, "number": number, "type": "TYPE_STRING"} for number, side in enumerate(CHAIN, 1)]
    proto = descriptor_pb2.FileDescriptorProto(syntax="proto3", message_type=[{"name": "Pair", "field": fields}])
    schemas = {
        "1": {"schema": json.dumps(avro)},
        "2": {"schema": b64encode(proto.SerializeToString()).decode(), "schemaType": "PROTOBUF"},
        "3": {"schema": '{"type": "object"}', "schemaType": "JSON"},
    }
    address = serve(lambda path, _: schemas[path.partition("?")[0].rpartition("/")[2]])
    producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    for number, body in enumerate((b"\2a\2b", b"\0\n\1b\x12\1c", b'{"left": "c", "right": "d"}'), 1):
        producer.produce("log", number.to_bytes(5) + body)
    assert producer.flush(60) == 0
    (broker,) = producer.list_topics(timeout=10).brokers.values()
    (config := folder / "kafka.toml").write_text(f'[kafka]\nschema_registry_url = "http://{address}"\n')
    replay(f"kafka://{broker.host}:{broker.port}/log", "--config", config)


def spark(folder):
    os.environ["PYSPARK_SUBMIT_ARGS"] = (  # settings for a job this small
        "--conf spark.sql.shuffle.partitions=1 --conf spark.sql.codegen.wholeStage=false --conf spark.ui.enabled=false "
        "--conf spark.ui.showConsoleProgress=false --driver-java-options -XX:TieredStopAtLevel=1 pyspark-shell"
    )
    replay(write_log(folder), "--spark", "local[1]", "--out", folder / "report")


def sql(folder):
    import adbc_driver_postgresql.dbapi  # noqa: F401  # the tests run it against a server
    import duckdb

    with duckdb.connect(folder / "log.duckdb") as database:
        database.execute("create table log as from read_csv(?)", [str(write_log(folder))])
    replay(f"{folder}/log.duckdb#log")


JOBS = {job.__name__: job for job in (none, delta, notify, registry, spark, sql)}

if __name__ == "__main__":
    if sys.argv[1] == "--list":  # from the project's file, so that a new extra fails here until it has a job
        project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
        print(*sorted(project["optional-dependencies"].keys() - {"test", "dev"}))
    else:
        with TemporaryDirectory() as temporary:
            JOBS[sys.argv[1]](Path(temporary))
