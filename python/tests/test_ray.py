"""On a real cluster of a head and two nodes. Ray is imported only once world.cluster has confined it."""

import collections
import concurrent.futures
import json
import os
import shutil
import subprocess

import cordon
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import world

MOST = 2**64 - 1


@pytest.fixture(scope="module")
def cluster(folder, kit, zones):
    with world.cluster(folder, nodes=2) as cluster:
        yield cluster


@pytest.fixture
def call(cluster, tmp_path_factory):
    """Return what reads each table from a Parquet file, and calls a function on them."""
    import cordon.ray
    import ray

    def call(tables, bundle, function, **options):
        source = tmp_path_factory.mktemp("in")
        for i, table in enumerate(tables):
            pq.write_table(pa.table(table), source / f"{i}.parquet")
        dataset = ray.data.read_parquet(str(source))
        return cordon.ray.call(dataset, bundle.path, function, identity=bundle.identity, **options)

    return call


def written(dataset, folder):
    dataset.write_parquet(str(folder))
    return [pq.read_table(path) for path in folder.iterdir()]


def test_values_and_the_schema_survive(call, kit, cluster, tmp_path):
    good = {
        "id": [1, 2],
        "N": pa.array([MOST, 0], pa.uint64()),
        "note": ["", None],
        "Post_Code": ["0\r\n1", None],
        "it.home.floor": [-(2**63), None],
        "sizes": ['["unknown", {"cm": 4}]', "[]"],
        "ratio": [float("inf"), 1.234],
        "blob": [b"\xff", b""],
        "it.pos.0": [1, 2],
        "it.pos.1": [True, False],
    }
    bad = {**good, "id": [3, 4], "it.pos.0": [256, None]}
    tables = written(call([good, bad], kit, "echo", batch_size=2), tmp_path)
    assert len(tables) == 2 and tables[0].schema == tables[1].schema
    table = pa.concat_tables(tables).sort_by("id")
    assert table.drop(["result", "error"]) == pa.concat_tables([pa.table(good), pa.table(bad)])
    first = {"n": MOST, "note": "", "home": {"post-code": "0\r\n1", "floor": -(2**63)}, "blob": b"\xff"}
    first |= {"sizes": ['"unknown"', '{"cm": 4}'], "ratio": float("inf"), "pos": "[1, true]"}
    second = {"n": 0, "note": None, "home": None, "blob": b"", "sizes": [], "ratio": 1.234, "pos": "[2, false]"}
    assert table["result"].to_pylist() == [first, second, None, None]
    errors = table["error"].to_pylist()
    assert errors[:2] == [None, None] and all("pos" in error and "stdin" not in error for error in errors[2:])

    runs = []
    for home in *cluster[1], os.environ["CORDON_HOME"]:
        env = {**os.environ, "CORDON_HOME": str(home)}
        assert json.loads(world.command("list", "--json", env=env)) == []
        assert "endorse" not in (log := world.command("log", env=env))
        world.command("log", "--verify", env=env)
        runs += [line for line in log.splitlines() if "echo" in line]
    assert len(runs) == 2


def test_refusals_come_before_any_block(call, kit, zones):
    rows = [{"a": [1], "b": [1]}]
    for error, words, arguments in [
        (cordon.RefusedError, "identity", (rows, kit._replace(identity=zones.identity), "quotient")),
        (cordon.RefusedError, "store seen", (rows, kit, "recall")),
        (cordon.RefusedError, "files", (rows, kit, "copy")),
        (cordon.NotFoundError, "quotient", (rows, kit, "quote")),
        (cordon.InputError, "already has a column 'error'", ([{**rows[0], "error": [1]}], kit, "quotient")),
        (cordon.InputError, "no column for b", ([{"a": [1]}], kit, "quotient")),
    ]:
        with pytest.raises(error, match=words):
            call(*arguments)


def test_a_revoked_bundle_is_refused(call, kit, tmp_path, monkeypatch):
    monkeypatch.setenv("CORDON_HOME", str(tmp_path))
    world.command("endorse", kit.path, "--identity", kit.identity)
    world.command("revoke", kit.identity)
    with pytest.raises(cordon.RefusedError, match="you revoked"):
        call([{"a": [1], "b": [1]}], kit, "quotient")


def test_each_node_applies_its_own_policy(call, kit, cluster, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    signed = kit._replace(path=shutil.copy(kit.path, tmp_path))
    world.command("sign", signed.path, "--key", tmp_path / "key")
    for home in cluster[1]:
        (home / "signers").write_text("ada@example.com " + (tmp_path / "key.pub").read_text())
        (home / "policy.toml").write_text('signers = "signers"')
    try:
        rows = [{"a": [6, 1], "b": [2, 0]}]
        good, bad = call(rows, signed, "quotient").take_all()
        assert (good["result"], good["error"], bad["result"]) == (3, None, None) and 'step "q"' in bad["error"]
        unsigned = call(rows, kit, "quotient")
        with pytest.raises(Exception, match="RefusedError(?s:.*)signers"):
            unsigned.take_all()
    finally:
        for home in cluster[1]:
            (home / "policy.toml").unlink()


def test_pseudonyms_are_the_callers(call, kit, tmp_path):
    rows = call([{"name": ["Ada"]}] * 2, kit, "mask", batch_size=1).take_all()
    shutil.copy(os.path.join(os.environ["CORDON_HOME"], "pseudonym-key.json"), tmp_path)
    env = {**os.environ, "CORDON_HOME": str(tmp_path)}
    world.command("endorse", kit.path, "--identity", kit.identity, env=env)
    want = json.loads(world.command("call", kit.path, "mask", "--input=-", input='{"name": "Ada"}', env=env))
    assert [row["result"] for row in rows] == [want, want]


def test_identical_blocks_run_at_once_on_one_machine(zones, geocoder, cluster):
    import cordon.ray

    job = cordon.ray._prepare(zones.path, "zone", zones.identity, [f"--route={geocoder.routes[0]}"])
    with concurrent.futures.ThreadPoolExecutor() as pool:
        blocks = [pool.submit(job.run, pa.table({"postcode": ["hold"]})) for _ in range(2)]
        try:
            world.wait_for(lambda: len(geocoder.seen) == 2 or any(block.done() for block in blocks))
        finally:
            geocoder.release.set()
    assert [block.result()["result"].to_pylist() for block in blocks] == [["zone of hold"]] * 2
    assert geocoder.seen == ["hold"] * 2
    assert os.listdir(os.path.join(os.environ["CORDON_HOME"], "ray")) == []


def test_a_rate_is_shared_among_the_workers(call, zones, geocoder):
    rows = [{"postcode": [f"hold{i}" for i in range(8)]}]
    dataset = call(rows, zones, "zone", routes=geocoder.routes, rates={"geo.example.com": 4}, batch_size=4)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        job = pool.submit(dataset.take_all)
        try:
            world.wait_for(lambda: len(world.processes("--rate=geo.example.com=2.0/s")) == 2 or job.done())
            assert not job.done(), job.result()
        finally:
            geocoder.release.set()
    assert [row["error"] for row in job.result()] == [None] * 8


def test_every_row_comes_out_once_though_a_node_is_killed(call, zones, geocoder, cluster, tmp_path):
    made, homes = cluster
    codes = [f"hold{i}" if i % 20 == 10 and i >= 40 else f"N{i}" for i in range(120)]
    blocks = [{"id": range(i, i + 20), "postcode": codes[i : i + 20]} for i in range(0, 120, 20)]
    dataset = call(blocks, zones, "zone", routes=geocoder.routes, batch_size=20)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        job = pool.submit(written, dataset, tmp_path)
        try:
            # A node has one processor, so two held rows mean that both nodes are within a block.
            world.wait_for(lambda: sum(code.startswith("hold") for code in geocoder.seen) >= 2 or job.done())
            home, node = next(iter(homes.items()))
            assert world.processes(str(home))
            made.remove_node(node, allow_graceful=False)
            world.wait_for(lambda: not world.processes(str(home)))  # its cordon goes with it
        finally:
            geocoder.release.set()
    rows = pa.concat_tables(job.result()).sort_by("id").to_pylist()
    assert rows == [{"id": i, "postcode": c, "result": f"zone of {c}", "error": None} for i, c in enumerate(codes)]
    assert max(collections.Counter(geocoder.seen).values()) > 1  # the lost block was sent again
