"""What the tests and the benchmark share: bundles, a geocoder and a Ray cluster."""

import contextlib
import http.server
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

TESTS = Path(__file__).parent
CORDON = str(Path(sys.executable).with_name("cordon"))


class Bundle(NamedTuple):
    path: str
    identity: str


def command(*arguments, **options):
    return subprocess.run([CORDON, *arguments], check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def build(name, folder):
    project = shutil.copytree(TESTS / name, folder / name)
    if name == "zones":
        go = ["go", "build", "-trimpath", "-o", project / "locate.wasm", "./examples/shipping/locate"]
        subprocess.run(go, check=True, cwd=TESTS.parent.parent, env={**os.environ, "GOOS": "wasip1", "GOARCH": "wasm"})
    path = str(folder / f"{name}.cordon")
    command("build", project, "-o", path)
    return Bundle(path, json.loads(command("inspect", path, "--json"))["identity"])


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def processes(word):
    """Return the IDs of the live processes with word in their command line."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if word.encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found


class Geocoder(http.server.ThreadingHTTPServer):
    """Answers "zone of POSTCODE", or 503 for "down". A postcode that starts with "hold" waits for release."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes = [f"https://geo.example.com/v1=http://127.0.0.1:{self.server_port}"]
        self.seen, self.release = [], threading.Event()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        [postcode] = parse_qs(urlsplit(self.path).query)["postcode"]
        self.server.seen.append(postcode)
        if postcode.startswith("hold"):
            self.server.release.wait()
        body = f"zone of {postcode}".encode()
        with contextlib.suppress(ConnectionError):  # its node was killed
            self.send_response(503 if postcode == "down" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def cluster(folder, nodes):
    """Yield a Ray cluster with a head that runs no tasks, and its other nodes by their state folders."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through python/with-wheel"
    # Without this file Ray's head asks cloud metadata addresses where it is, even with usage statistics off.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    before = dict(os.environ)
    os.environ.update(HOME=str(folder), RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    os.environ["RAY_worker_niceness"] = "0"  # at Ray's own 15, other work on the machine starves the workers
    import ray
    from ray.cluster_utils import Cluster

    assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported too soon, and would leave loopback"
    each = {"node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20, "include_dashboard": False}
    checks = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000, "health_check_timeout_ms": 30_000}
    made, homes = Cluster(), {}
    try:
        made.add_node(num_cpus=0, _system_config=checks, **each)
        for home in (folder / f"node{i}" for i in range(nodes)):
            home.mkdir()
            os.environ["CORDON_HOME"] = str(home)
            homes[home] = made.add_node(num_cpus=1, **each)
        os.environ["CORDON_HOME"] = before["CORDON_HOME"]
        ray.init(address=made.address, _node_ip_address="127.0.0.1")
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = False
        context.use_datasource_v2 = False  # that reader starts more processes than two busy cores can
        yield made, homes
    finally:
        ray.shutdown()
        made.shutdown()
        os.environ.clear()
        os.environ.update(before)
