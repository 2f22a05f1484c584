"""A state folder for one block of a job, so that its endorsement and its batch touch no one else's."""

import contextlib
import ctypes
import fcntl
import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ._errors import Error, InputError, InternalError, RefusedError
from ._program import log, program

PSEUDONYM_KEY = "pseudonym-key.json"
_PR_SET_PDEATHSIG = 1


def users() -> Path:
    """Return the user's own state folder on this machine."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(os.environ.get("CORDON_HOME") or config / "cordon").absolute()


@contextlib.contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    """Make a folder, and remove those that killed workers left. One that is in use is locked."""
    with contextlib.ExitStack() as stack:
        with _locked(parent):
            for other in parent.iterdir():
                with contextlib.suppress(OSError), _locked(other, fcntl.LOCK_NB):
                    shutil.rmtree(other)
            folder = Path(tempfile.mkdtemp(dir=parent))
            stack.enter_context(_locked(folder))
        stack.callback(shutil.rmtree, folder)
        yield folder


@contextlib.contextmanager
def endorsed(bundle: bytes, signature: bytes | None, identity: str) -> Iterator[tuple[Path, str]]:
    """Yield a state folder in which the bundle is endorsed, and the bundle's path.

    The policy, the log and the images are the user's own, by links. The endorsements are a copy,
    so that a term such as --screen still holds.
    """
    own = users()
    record = own / "endorsements" / f"{identity.removeprefix('sha256:')}.json"
    if record.exists() and "revoked" in json.loads(record.read_bytes()):  # or the endorsement below would undo that
        raise RefusedError(f"you revoked {identity} on {os.uname().nodename}: endorse it there to run it again")
    for folder in own, own / "ray", own / "log":
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _scratch(own / "ray") as scratch:
        home, path = scratch / "home", str(scratch / "bundle.cordon")
        home.mkdir(mode=0o700)
        Path(path).write_bytes(bundle)
        if signature is not None:
            Path(path + ".sig").write_bytes(signature)
        for entry in own.iterdir():
            if entry.name == "endorsements":
                shutil.copytree(entry, home / entry.name)
            elif entry.name not in ("ray", "batches", "log", PSEUDONYM_KEY):
                (home / entry.name).symlink_to(entry)
        check(run(home, "endorse", path, f"--identity={identity}"))
        shutil.rmtree(home / "log")  # the user's log gets the runs, and not an endorsement that they do not have
        (home / "log").symlink_to(own / "log")
        yield home, path


def run(home: Path, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Run cordon, which ends if this process dies: Ray then gives its rows to another."""
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def tie() -> None:
        if prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM)) != 0 or os.getppid() != parent:
            os._exit(1)

    env = {**os.environ, "CORDON_HOME": str(home)}
    done = subprocess.run([program(), *arguments], input=stdin, capture_output=True, env=env, preexec_fn=tie)
    for line in done.stderr.decode(errors="replace").splitlines():
        log(line)
    return done


def failure(done: subprocess.CompletedProcess[bytes]) -> Error:
    said = done.stderr.decode(errors="replace").splitlines()[-20:]
    kind = {2: InputError, 3: RefusedError}.get(done.returncode, InternalError)
    return kind("\n".join([f"cordon {done.args[1]} exited with {done.returncode} on {os.uname().nodename}", *said]))


def check(done: subprocess.CompletedProcess[bytes]) -> bytes:
    if done.returncode != 0:
        raise failure(done)
    return done.stdout
