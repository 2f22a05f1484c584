"""Sets one Ray worker beside cordon call --each, on the same rows. make bench-ray runs it."""

import contextlib
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import world

ROWS = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
FILES = 10


def resident(word):
    """Return the MiB of the processes with word in their command line."""
    total = 0
    for pid in world.processes(word):
        with contextlib.suppress(OSError, TypeError):  # it has ended
            total += int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    return total >> 10


def each(kit, folder):
    with open(folder / "rows.jsonl", "w") as rows:
        rows.writelines(f'{{"a":{3 * i},"b":3}}\n' for i in range(ROWS))
    world.command("endorse", kit.path, "--identity", kit.identity)
    start = time.monotonic()
    with open(folder / "out.jsonl", "w") as out:
        command = [world.CORDON, "call", kit.path, "quotient", "--each", folder / "rows.jsonl"]
        subprocess.run(command, stdout=out, stderr=subprocess.DEVNULL, check=True)
    return time.monotonic() - start


def on_ray(kit, folder):
    (folder / "in").mkdir()
    for i in range(FILES):
        a = range(3 * i, 3 * ROWS, 3 * FILES)
        pq.write_table(pa.table({"a": a, "b": [3] * len(a)}), folder / f"in/{i}.parquet")
    with world.cluster(folder, nodes=1) as (_, [home]):
        import cordon.ray
        import ray

        samples, done = [], threading.Event()

        def sample():
            while not done.wait(1):
                samples.append(resident("cordon_call") + resident(str(home)))

        dataset = ray.data.read_parquet(str(folder / "in"))
        threading.Thread(target=sample, daemon=True).start()
        start = time.monotonic()
        quotients = cordon.ray.call(dataset, kit.path, "quotient", identity=kit.identity, workers=1)
        quotients.write_parquet(str(folder / "out"))
        took = time.monotonic() - start
        done.set()
    assert pq.read_table(folder / "out").sort_by("a")["result"].to_pylist() == list(range(ROWS))
    n = len(samples)
    return took, [max(samples[n * i // 4 : n * (i + 1) // 4], default=0) for i in range(4)]


def main():
    folder = Path.cwd()
    os.environ.update(CORDON_HOME=str(folder / "home"), CORDON_CACHE=str(folder / "cache"))
    kit = world.build("kit", folder)
    alone = each(kit, folder)
    print(f"call --each: {ROWS / alone:.0f} rows a second; load average {os.getloadavg()[0]:.1f}", flush=True)
    took, peaks = on_ray(kit, folder)
    print(f"one worker: {ROWS / took:.0f} rows a second; load average {os.getloadavg()[0]:.1f}")
    print(f"share: {alone / took:.0%}; peak MiB of the worker and its cordon, in each quarter: {peaks}")


if __name__ == "__main__":
    main()
