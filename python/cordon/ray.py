"""Call a function for each row of a Ray Dataset. This needs the extra [ray]."""

import contextlib
import dataclasses
import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

try:
    import pyarrow as pa
    import ray.data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}: install Cordon's wheel with its extra, as 'WHEEL[ray]'") from error

from . import _arrow, _columns, _home
from ._client import Client
from ._columns import Schema
from ._errors import InputError, NotFoundError, RefusedError
from ._program import arguments
from ._values import StrPath, dumps

__all__ = ["call"]

_BLOCK_ROWS = 20_000
_OFFLINE_BLOCK_ROWS = 100_000  # such rows are quick, and repeating them sends nothing
_BLOCK_SECONDS = 60
_LINE = re.compile(r"^stdin:\d+: ")  # a line of a block means nothing to the caller


def call(
    dataset: ray.data.Dataset,
    bundle: StrPath,
    function: str,
    *,
    identity: str,
    routes: Sequence[str] = (),
    rates: Mapping[str, float] | None = None,
    flags: Sequence[str] = (),
    workers: int | None = None,
    cpus: float = 1,
    batch_size: int | None = None,
) -> ray.data.Dataset:
    """Return the dataset with two more columns, result and error. Like any Dataset, it is lazy.

    identity is that of the bundle which you reviewed, and endorses it for this job alone.
    rates has, by service, the rows a second of the whole job. flags are further ones that cordon call
    and cordon serve share. At most workers blocks of batch_size rows run at once, with cpus processors each.
    """
    if not re.fullmatch("sha256:[0-9a-f]{64}", identity):
        raise InputError("identity must be sha256: and 64 digits, as cordon inspect shows for the bundle")
    for name, number in ("workers", workers), ("batch_size", batch_size):
        if number is not None and number < 1:
            raise InputError(f"{name} must be at least 1")
    job = _prepare(bundle, function, identity, arguments(routes, flags))
    if known := dataset.schema(fetch_if_missing=False):  # fetching could send rows of an earlier call twice
        job.bind(known.names)
    rows = _BLOCK_ROWS if job.has_services else _OFFLINE_BLOCK_ROWS
    if rates:
        workers = workers or max(1, sum(node["Alive"] and node["Resources"].get("CPU", 0) > 0 for node in ray.nodes()))
        for service, rate in rates.items():
            if isinstance(rate, str) or not 1e-4 <= rate / workers <= 1e6:
                raise InputError(f"the rate of {service} must be a number of rows a second, from 1e-4 to 1e6 a worker")
            job.rates[service] = rate / workers
        rows = max(1, min(rows, int(min(job.rates.values()) * _BLOCK_SECONDS)))

    def cordon_call(block: Any) -> Any:
        return job.run(block)

    rows = batch_size or rows
    # Ray reads up to 128 MiB as one block, which would all go to one worker, and be sent again if that were lost.
    return dataset.repartition(target_num_rows_per_block=rows).map_batches(
        cordon_call,
        batch_size=rows,
        batch_format="pyarrow",
        zero_copy_batch=True,
        compute=ray.data.TaskPoolStrategy(size=workers),
        num_cpus=cpus,
    )


@dataclasses.dataclass
class _Job:
    """All that a worker is sent."""

    bundle: bytes = dataclasses.field(repr=False)
    signature: bytes | None
    identity: str
    function: str
    flags: list[str]
    input: Schema
    result: Schema
    has_services: bool
    pseudonym_key: bytes | None = dataclasses.field(repr=False)
    rates: dict[str, float] = dataclasses.field(default_factory=dict)  # of one worker

    def bind(self, columns: Sequence[str]) -> _columns.Input:
        for name in "result", "error":
            if name in columns:
                raise InputError(f"the dataset already has a column {name!r}: rename or drop it first")
        return _columns.bind(self.input, columns)

    def run(self, block: Any) -> Any:
        parameters = self.bind(block.column_names)
        rows = block.select(parameters.below).to_pylist() if parameters.below else [{}] * len(block)
        lines = self._call_each([dumps(parameters.value(row)) for row in rows]) if rows else []
        arrow, convert = _arrow.column(self.result)
        answers = [json.loads(line) for line in lines]
        results = pa.array([convert(answer.get("ok")) for answer in answers], arrow)
        errors = pa.array([_LINE.sub("", a["error"]) if "error" in a else None for a in answers], pa.string())
        return block.append_column("result", results).append_column("error", errors)

    def _call_each(self, rows: list[str]) -> list[bytes]:
        flags = [*self.flags, *(f"--rate={service}={rate}/s" for service, rate in self.rates.items())]
        with _home.endorsed(self.bundle, self.signature, self.identity) as (home, bundle):
            if self.pseudonym_key is not None:
                (home / _home.PSEUDONYM_KEY).write_bytes(self.pseudonym_key)
            done = _home.run(home, "call", bundle, self.function, "--each=-", *flags, stdin="\n".join(rows).encode())
        lines = done.stdout.splitlines()
        if done.returncode not in (0, 1) or len(lines) != len(rows):  # 1 is also for rows that failed
            raise _home.failure(done)
        if self.rates:  # the next block starts its first row at once
            time.sleep(1 / min(self.rates.values()))
        return lines


def _prepare(path: StrPath, function: str, identity: str, flags: list[str]) -> _Job:
    """Meet here what would refuse every block, and learn the function's types."""
    content, sig = Path(path).read_bytes(), Path(f"{os.fspath(path)}.sig")
    signature = sig.read_bytes() if os.path.lexists(sig) else None
    with _home.endorsed(content, signature, identity) as (home, bundle):
        report = json.loads(_home.check(_home.run(home, "inspect", bundle, "--json")))
        if function not in report["functions"]:
            raise NotFoundError(f"{report['name']} has no function {function!r}; it has {[*report['functions']]}")
        if stores := report["functions"][function].get("stores"):
            raise RefusedError(
                f"{function} uses the store {stores[0]}, and each node would have its own: use cordon call --each"
            )
        with Client([bundle], flags=flags, env={"CORDON_HOME": str(home)}) as client:
            route = client.openapi()["paths"].get(f"/v1/call/{report['name']}/{function}")
            if route is None:  # it was left out, and a call says why; no function takes this input
                client.call(report["name"], function, {"": None})
        key = _pseudonym_key(home)
    media = "application/json"
    input = route["post"]["requestBody"]["content"][media]["schema"]
    result = route["post"]["responses"]["200"]["content"][media]["schema"]["properties"]["result"]
    if _has_files([input, result]):
        raise RefusedError(f"{function} takes or returns files, which a row cannot hold: use cordon.Client in a task")
    has_services = bool(report["functions"][function]["exposure"])
    return _Job(content, signature, identity, function, flags, input, result, has_services, key)


def _pseudonym_key(home: Path) -> bytes | None:
    """Return the user's key if the bundle needs one, so that all nodes make the same pseudonyms."""
    made, own = home / _home.PSEUDONYM_KEY, _home.users() / _home.PSEUDONYM_KEY
    if not made.exists():
        return None
    with contextlib.suppress(FileExistsError):
        os.link(made, own)  # as any first call would make one
    return own.read_bytes()


def _has_files(schema: object) -> bool:
    """Report whether any record in it is the server's form of a file, or of an entry of a dir."""
    if isinstance(schema, dict):
        forms = {"name", "content", "executable"}, {"path", "content", "executable", "link"}
        return set(schema) in forms or _has_files(list(schema.values()))
    return isinstance(schema, list) and any(map(_has_files, schema))
