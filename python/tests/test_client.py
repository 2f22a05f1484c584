import asyncio
import concurrent.futures
import importlib.metadata
import json
import math
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import cordon
import pytest
import world

MOST = 2**64 - 1


@pytest.fixture(autouse=True)
def endorsed(kit, zones, tmp_path, monkeypatch):
    monkeypatch.setenv("CORDON_HOME", str(tmp_path / "home"))
    for bundle in kit, zones:
        world.command("endorse", bundle.path, "--identity", bundle.identity)


@pytest.fixture
def client(kit, endorsed):
    with cordon.Client([kit.path]) as client:
        yield client


def test_the_wheel_is_whole():
    assert Path(cordon.__file__).is_relative_to(sys.prefix)
    names = {file.name for file in importlib.metadata.files("cordon")}
    assert names >= {"py.typed", "LICENSE", "THIRD-PARTY-NOTICES", "cordon-wasm", "cordon-guest", "cordon-gate"}


def test_values_arrive_intact(client):
    assert client.call("kit", "quotient", {"a": MOST, "b": 1}, ref="bestellung-ä") == MOST
    assert "bestellung-ä" in world.command("log", "--json")
    it = {"n": MOST, "note": "é\r\n😀", "home": {"post-code": "", "floor": -(2**63)}, "sizes": ["unknown", {"cm": 4}]}
    got = client.call("kit", "echo", {"it": {**it, "ratio": -math.inf, "blob": b"\0\xff", "pos": (1, True)}})
    assert got == {**it, "ratio": "-Infinity", "blob": "AP8=", "pos": [1, True]}


def test_files(client, tmp_path):
    tree = tmp_path / "tree"
    (tree / "sub").mkdir(parents=True)
    (tree / "sub/run").write_bytes(b"\xff\0")
    (tree / "sub/run").chmod(0o755)
    (tree / "link").symlink_to("sub/run")
    got = client.call("kit", "copy", {"it": {"doc": cordon.read_file(tree / "sub/run"), "tree": cordon.read_dir(tree)}})
    entries = {entry["path"]: entry for entry in got["tree"]}
    assert cordon.content(got["doc"]) == cordon.content(entries["sub/run"]) == b"\xff\0"
    assert entries["sub/run"]["executable"] and entries["link"]["link"] == "sub/run"


def test_threads_and_event_loops(client):
    async def many():
        return await asyncio.gather(*(client.acall("kit", "quotient", {"a": 2 * i, "b": 2}) for i in range(50)))

    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        got = pool.map(lambda i: client.call("kit", "quotient", {"a": 3 * i, "b": 3}), range(200))
        assert asyncio.run(many()) == asyncio.run(many()) == list(range(50))
        assert list(got) == list(range(200))
    with pytest.raises(cordon.FailedError):
        asyncio.run(client.acall("kit", "quotient", {"a": 1, "b": 0}))


def test_every_kind_of_error_has_its_exception(client):
    error = client.openapi()["components"]["schemas"]["Error"]["properties"]["error"]
    exported = {getattr(getattr(cordon, name), "kind", "") for name in cordon.__all__}
    assert exported - {"", "launch", "transport"} == set(error["properties"]["kind"]["enum"])


def test_errors(kit):
    with cordon.Client([kit.path], flags=["--max-body", "1KiB"]) as client:
        for input in {"a": MOST + 1, "b": 1}, {"a": object()}, {"a": "\ud800"}:
            with pytest.raises(cordon.InputError):
                client.call("kit", "quotient", input)
        with pytest.raises(cordon.InputError):
            client.call("kit", "quotient", {"a": 1, "b": 1}, ref="a\r\nb")
        with pytest.raises(cordon.NotFoundError):
            client.call("..", "quotient?")
        with pytest.raises(cordon.TooLargeError):
            client.call("kit", "mask", {"name": "x" * 5_000_000})
        with pytest.raises(cordon.TooLargeError):
            asyncio.run(client.acall("kit", "mask", {"name": "x" * 5_000_000}))
        world.command("revoke", "kit")
        with pytest.raises(cordon.RefusedError):
            client.call("kit", "quotient", {"a": 1, "b": 1})
    with pytest.raises(ValueError, match="closed"):
        client.call("kit", "quotient")


def test_a_service_that_fails_and_a_full_server(zones, geocoder):
    with cordon.Client([zones.path], routes=geocoder.routes, flags=["--max-calls=1"]) as client:
        with pytest.raises(cordon.FailedError) as raised:
            client.call("zones", "zone", {"postcode": "down"})
        error = pickle.loads(pickle.dumps(raised.value))
        assert (error.step, error.service, error.status, error.retry) == ("z", "https://geo.example.com/v1", 503, True)
        assert json.loads(world.command("log", error.run, "--json"))["outcome"] == "failed"
        with concurrent.futures.ThreadPoolExecutor() as pool:
            held = pool.submit(client.call, "zones", "zone", {"postcode": "hold"})
            try:
                world.wait_for(lambda: "hold" in geocoder.seen or held.done())
                with pytest.raises(cordon.BusyError):
                    client.call("zones", "zone", {"postcode": "N1"})
            finally:
                geocoder.release.set()
            assert held.result() == "zone of hold"


def test_a_running_server(kit):
    serve = [world.CORDON, "serve", kit.path, "--listen=127.0.0.1:0", "--until-stdin-closes"]
    env = {**os.environ, "CORDON_TOKEN": "t" * 20}
    with subprocess.Popen(serve, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env) as server:
        url = server.stdout.readline().split()[-1]
        with cordon.Client(url=url, token="t" * 20) as client:
            assert client.call("kit", "quotient", {"a": 6, "b": 2}) == 3
        with cordon.Client(url=url, token="wrong") as client, pytest.raises(cordon.UnauthorizedError):
            client.call("kit", "quotient")
    with pytest.raises(cordon.TransportError):
        cordon.Client(url=url, token="t").call("kit", "quotient")
    with pytest.raises(ValueError, match="https"):
        cordon.Client(url="http://cordon.invalid", token="t")


def test_a_failed_launch_gives_its_cause(kit):
    with pytest.raises(cordon.LaunchError, match="gone.cordon"):
        cordon.Client(["gone.cordon"])
    world.command("revoke", "kit")
    with pytest.raises(cordon.LaunchError, match="endorse"):
        cordon.Client([kit.path])


def test_a_dead_server_is_reported(client):
    os.kill(client._server._process.pid, signal.SIGKILL)
    world.wait_for(lambda: not world.processes(client._server.socket))
    with pytest.raises(cordon.TransportError, match="exited with -9"):
        client.call("kit", "quotient")


FORKS = """
import os, sys, cordon
client = cordon.Client([sys.argv[1]])
def half(n): return client.call("kit", "quotient", {"a": n, "b": 2})
half(2)
if os.fork() == 0:
    client.close()  # which must leave the parent's server alone
    sys.exit()
os.wait()
if os.fork() == 0:
    print(half(8), client._server.socket, flush=True)
sys.stdin.read()
"""


def test_the_server_dies_with_its_parent_though_a_fork_lives(kit):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", FORKS, kit.path], **pipes) as parent:
        result, socket = parent.stdout.readline().split()
        assert result == "4" and world.processes(socket)
        parent.kill()
        world.wait_for(lambda: not world.processes(socket))
        assert world.processes(FORKS)
