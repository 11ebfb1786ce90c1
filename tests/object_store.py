"""A real S3 server on loopback, SeaweedFS, behind a relay that tests can cut."""

import json
import socket
from contextlib import contextmanager, suppress
from threading import Thread

from pyarrow.fs import S3FileSystem

from tests.helpers import fetch, free_port, program, wait_for
from tests.servers import running

KEY, SECRET = "key-of-the-tests", "not/for+reports"


class Relay:
    """Passes connections on, while it has an `allowance` of bytes to send back."""

    def __init__(self, port):
        self._port, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.address, self.allowance = f"127.0.0.1:{self._listener.getsockname()[1]}", float("inf")
        Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for source, target in ((client, server), (server, client)):
                    Thread(target=self._pass_on, args=(source, target, source is server), daemon=True).start()

    def _pass_on(self, source, target, counted):
        with suppress(OSError):
            while (data := source.recv(2**16)) and self.allowance > 0:
                self.allowance -= len(data) * counted
                target.sendall(data)
        for each in (source, target):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        source.close()

    def close(self):
        self._listener.close()


class S3:
    """Its `files` reach the server directly, and its `environment` leads through the relay."""

    def __init__(self, port):
        self.relay = Relay(port)
        endpoint = f"http://127.0.0.1:{port}"
        self.files = S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=endpoint,
            allow_bucket_creation=True,
        )
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{self.relay.address}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def put(self, key, content):
        with self.files.open_output_stream(f"logs/{key}", compression=None) as stream:
            stream.write(content if isinstance(content, bytes) else content.encode())
        return f"s3://logs/{key}"

    def get(self, key):
        with self.files.open_input_file(f"logs/{key}") as file:
            return file.read()


@contextmanager
def seaweed(folder):
    """A server with one bucket, `logs`."""
    identity = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (config := folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command = [
        *(program("weed"), "-logtostderr", "server", "-ip=127.0.0.1", "-master.telemetry=false", f"-dir={folder}"),
        *("-s3", f"-s3.config={config}", "-s3.port.iceberg=0", "-master.peers=none", "-master.volumeSizeLimitMB=64"),
        *("-volume.max=32", "-volume.minFreeSpace=0", f"-filer.localSocket={folder}/f", f"-s3.localSocket={folder}/s"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with running(folder / "weed.log", *command):
        wait_for(lambda: fetch(f"http://127.0.0.1:{ports['s3.port']}/status")[0] == 200)
        store = S3(ports["s3.port"])
        store.files.create_dir("logs")
        yield store
        store.relay.close()
