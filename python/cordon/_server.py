"""A private cordon serve, which ends when this process does."""

import collections
import os
import secrets
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from typing import IO

from ._errors import LaunchError
from ._program import log, program

# A server exits when its stdin closes. A forked child must therefore not keep the pipe's other end.
_lifelines: set[IO[bytes]] = set()
_forking = threading.RLock()


def _after_fork() -> None:
    while _lifelines:
        _lifelines.pop().close()
    _forking.release()


os.register_at_fork(before=_forking.acquire, after_in_parent=_forking.release, after_in_child=_after_fork)


class Server:
    def __init__(self, arguments: Sequence[str], env: Mapping[str, str]) -> None:
        command = [program(), "serve", "--until-stdin-closes"]
        self.token = secrets.token_urlsafe(32)
        self._owner = os.getpid()
        self._said: collections.deque[str] = collections.deque(maxlen=20)
        too_long = len(os.fsencode(tempfile.gettempdir())) > 80  # for a socket's path
        self._folder = tempfile.mkdtemp(prefix="cordon-", dir="/tmp" if too_long else None)
        self.socket = os.path.join(self._folder, "socket")
        try:
            with _forking:
                self._process = subprocess.Popen(
                    [*command, *arguments, f"--listen=unix:{self.socket}"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    bufsize=0,
                    env={**os.environ, **env, "CORDON_TOKEN": self.token},
                    start_new_session=True,  # Ctrl-C at a prompt is not meant for it
                )
                stdin, stdout = self._process.stdin, self._process.stdout
                assert stdin and stdout
                _lifelines.add(stdin)
        except (OSError, ValueError) as error:
            os.rmdir(self._folder)
            raise LaunchError(f"cannot start {command[0]}: {error}") from error
        self._stdin = stdin
        self._reader = threading.Thread(target=self._read, name="cordon stderr", daemon=True)
        self._reader.start()
        ready = False
        try:
            with stdout:
                ready = stdout.readline().startswith(b"listening on ")
        finally:
            if not ready:
                self.stop()
        if not ready:
            raise LaunchError(self.obituary())

    def _read(self) -> None:
        assert self._process.stderr
        with self._process.stderr as pipe, open(pipe.fileno(), errors="replace", closefd=False) as lines:
            for line in lines:
                self._said.append(line.rstrip())
                log(line.rstrip())

    def obituary(self) -> str:
        """Return how it ended and its last words, or "" if it runs."""
        if os.getpid() != self._owner:
            return ""
        self._reader.join(1)
        code = self._process.poll()
        return "" if code is None else "\n".join([f"cordon serve exited with {code}", *self._said.copy()])

    def stop(self) -> None:
        """Wait for the calls in progress. In a forked child it does nothing."""
        if os.getpid() != self._owner:
            return
        with _forking:
            _lifelines.discard(self._stdin)
            self._stdin.close()
        self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)
