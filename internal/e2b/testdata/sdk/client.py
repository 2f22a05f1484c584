"""Drives the server with E2B's Python SDK, as its user would."""

import asyncio
import io
import os
import time
from contextlib import contextmanager

import e2b
from e2b import Sandbox

for variable in ("E2B_API_URL", "E2B_SANDBOX_URL"):
    assert os.environ[variable].startswith("http://127.0.0.1:")


@contextmanager
def raises(kind, words=""):
    try:
        yield
    except kind as error:
        if words not in str(error):
            raise
    else:
        raise AssertionError(f"no {kind.__name__}")


def same(got, want):
    assert got == want, f"got {got!r}, want {want!r}"


def ids(**query):
    pages, found = Sandbox.list(e2b.SandboxQuery(**query), limit=1), []
    while pages.has_next:
        found += [info.sandbox_id for info in pages.next_items()]
    return found


def commands(box):
    run = box.commands.run
    done = run("echo $A $B $PWD $HOME; echo é >&2; cat", envs={"B": "2"})
    same((done.stdout, done.stderr), ("1 2 /home/user /home/user\n", "é\n"))
    same(run("pwd", user="user", cwd="/tmp").stdout, "/tmp\n")
    same(len(run("head -c 1000000 /dev/zero").stdout), 1000000)
    with raises(e2b.CommandExitException, "code 3"):
        run("exit 3")
    with raises(e2b.TimeoutException):
        run("sleep 600", timeout=0.5)
    with raises(e2b.InvalidArgumentException, "/absent"):
        run("true", cwd="/absent")
    with raises(e2b.InvalidArgumentException, "cannot run"):
        run("true", shell=["/absent"])

    cat = run("cat", background=True, stdin=True, timeout=0)
    cat.disconnect()
    assert cat.pid in [p.pid for p in box.commands.list()]
    again = box.commands.connect(cat.pid)
    box.commands.send_stdin(cat.pid, "one ")
    box.commands.stream_input(cat.pid, ["two ", b"three"])
    box.commands.close_stdin(cat.pid)
    same(again.wait().stdout, "one two three")

    sleeper = run("sleep 600", background=True)
    with raises(e2b.InvalidArgumentException, "stdin is closed"):
        sleeper.send_stdin("lost")
    assert sleeper.kill()
    with raises(e2b.CommandExitException, "137"):
        sleeper.wait()
    assert not sleeper.kill()

    shell, screen = box.pty.create(e2b.PtySize(rows=24, cols=80)), []
    box.pty.resize(shell.pid, e2b.PtySize(rows=30, cols=100))
    wait = b'until [ "$(stty size)" != "24 80" ]; do :; done; '
    box.pty.send_stdin(shell.pid, wait + b"stty size; exit\n")
    shell.wait(on_pty=screen.append)
    assert b"30 100" in b"".join(screen), screen


def files(box):
    f, data = box.files, bytes(range(256)) * 4096
    same(f.write("a/é b.txt", "hé").path, "/home/user/a/é b.txt")
    same(box.commands.run("cat a/*; ln -s a link").stdout, "hé")
    f.write("~/stream", io.BytesIO(data), gzip=True)
    same(f.read("/home/user/stream", format="bytes"), data)
    f.write_files([{"path": 'm/"1"', "data": ""}, {"path": "/tmp/2", "data": "2"}])
    same((f.read('m/"1"'), f.read("/tmp/2")), ("", "2"))
    same((f.make_dir("d/e"), f.make_dir("d/e")), (True, False))
    same(f.rename("a/é b.txt", "d/e/c").size, 3)
    listed = [(entry.name, entry.type) for entry in f.list("d", depth=2)]
    same(listed, [("e", e2b.FileType.DIR), ("c", e2b.FileType.FILE)])
    same(f.get_info("link").symlink_target, "a")
    f.remove("d")
    assert not f.exists("d")
    with raises(e2b.FileNotFoundException):
        f.read("d")


def refusals(box):
    for call in (
        box.get_metrics,
        box.create_snapshot,
        box.fork,
        lambda: box.files.watch_dir("."),
        lambda: box.pause(mode="full"),
        lambda: box.update_network({"allow_out": ["other.test"]}),
        lambda: Sandbox.create(network={"deny_out": ["192.0.2.0/24"]}),
        lambda: Sandbox.create(volume_mounts={"/v": "v"}),
    ):
        with raises(e2b.SandboxException, "not supported"):
            call()
    with raises(e2b.SandboxException, "cannot add a host"):
        Sandbox.create(network={"allow_out": ["other.test"]})
    with raises(Exception, "no template"):
        Sandbox.create("absent")
    with raises(e2b.AuthenticationException, "missing or wrong"):
        Sandbox.create(api_key="e2b_" + "0" * 40)
    assert box.get_host(80).endswith(".invalid")


async def second(label, first):
    box = await e2b.AsyncSandbox.create(metadata=label, allow_internet_access=False)
    same((await box.commands.run("ls")).stdout, "")
    same(ids(metadata=label), [box.sandbox_id, first])
    await box.set_timeout(1)
    return box.sandbox_id


def main():
    label = {"sdk": "python & 100% é+"}
    box = Sandbox.create(metadata=label, envs={"A": "1"}, timeout=600)
    info = box.get_info()
    same((info.metadata, info.state, info.memory_mb), (label, "running", 512))
    commands(box)
    files(box)
    refusals(box)
    other = asyncio.run(second(label, box.sandbox_id))

    same((box.pause(), box.pause(), box.is_running()), (True, False, False))
    same(ids(metadata=label, state=[e2b.SandboxState.PAUSED]), [box.sandbox_id])
    box = Sandbox.connect(box.sandbox_id)
    same(box.commands.run("cat /tmp/2; echo $A").stdout, "21\n")

    while other in ids():
        time.sleep(0.1)
    sleeper = box.commands.run("sleep 600", background=True)
    same((box.kill(), box.kill(), box.is_running()), (True, False, False))
    with raises(e2b.SandboxNotRunningException):
        sleeper.wait()
    with raises(e2b.SandboxNotFoundException):
        Sandbox.connect(box.sandbox_id)


main()
