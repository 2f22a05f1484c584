"""Calls over HTTP."""

import contextlib
import ipaddress
import os
import re
import ssl
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlsplit

import httpx

from ._errors import KINDS, BusyError, Error, FailedError, InputError, TransportError
from ._program import arguments
from ._server import Server
from ._values import StrPath, dumps

# A call's length is bounded by the server, from its contract.
_TIMEOUT = httpx.Timeout(None, connect=30)


class Client:
    """Calls endorsed functions. Threads, event loops and forked children may share one.

    Client(bundles) starts a private server, with these routes, further flags of cordon serve,
    and env added to its environment. It ends with close(), or with this process.

    Client(url=..., token=...) uses a running one, at https://HOST, http://LOOPBACK or unix:PATH.
    The token defaults to $CORDON_TOKEN. ca is a PEM file to trust in place of the usual roots.
    """

    def __init__(
        self,
        bundles: Sequence[StrPath] = (),
        *,
        routes: Sequence[str] = (),
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        url: str | None = None,
        token: str | None = None,
        ca: StrPath | None = None,
    ) -> None:
        if isinstance(bundles, str | os.PathLike):
            raise TypeError('bundles is a list, as in Client(["shipping.cordon"])')
        self._server: Server | None = None
        if url is None and bundles and token is None and ca is None:
            self._server = Server([*map(os.path.abspath, bundles), *arguments(routes, flags)], env or {})
            self._stop = weakref.finalize(self, self._server.stop)
            url, token = f"unix:{self._server.socket}", self._server.token
        elif url is None or bundles or routes or flags or env:
            raise TypeError("give either bundles, with any routes, flags and env, or a url, with any token and ca")
        token = (os.environ.get("CORDON_TOKEN", "") if token is None else token).strip()
        if not re.fullmatch("[ -~]+", token):
            raise ValueError("give the server's token, one line of ASCII, as token= or in $CORDON_TOKEN")
        self._headers = {b"Authorization": f"Bearer {token}".encode(), b"Content-Type": b"application/json"}
        self._socket = url.removeprefix("unix:") if url.startswith("unix:") else None
        self._url = "http://localhost" if self._socket else _checked(url)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if ca is not None:
            self._tls.load_verify_locations(ca)
        elif self._url.startswith("https:"):
            self._tls = httpx.create_ssl_context()
        self._pools: dict[int, httpx.HTTPTransport] = {}  # by process: a child must not share connections
        self._closed = False

    def call(self, bundle: str, function: str, input: Mapping[str, Any] | None = None, *, ref: str = "") -> Any:
        """Return the function's result. bundle is the contract's name, and ref goes in the log.

        It raises a cordon.Error, and never repeats a call.
        """
        return self._send(self._call(bundle, function, input, ref))["result"]

    async def acall(self, bundle: str, function: str, input: Mapping[str, Any] | None = None, *, ref: str = "") -> Any:
        """Like call. Cancelling drops a call that waits for room; one that has begun runs to its end."""
        request = self._call(bundle, function, input, ref)
        with self._reaching():
            # A connection of its own, since a pool would belong to one event loop.
            async with httpx.AsyncHTTPTransport(uds=self._socket, verify=self._tls) as transport:
                response = await transport.handle_async_request(request)
                await response.aread()
        return _answer(response, "result")["result"]

    def openapi(self) -> dict[str, Any]:
        """Return the OpenAPI description of the functions on offer."""
        return self._send(self._request("GET", "/openapi.json"), "openapi")

    def close(self) -> None:
        """Stop a private server, once it has answered the calls in progress."""
        self._closed = True
        if self._server:
            self._stop()
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, bundle: str, function: str, input: Mapping[str, Any] | None, ref: str) -> httpx.Request:
        if not ref.isprintable() or ref != ref.strip():
            raise InputError("ref must be one line of plain text, with no space at either end")
        path = "/".join(quote(name, safe="").replace(".", "%2E") for name in (bundle, function))
        return self._request("POST", f"/v1/call/{path}", dumps({} if input is None else input), ref)

    def _request(self, method: str, path: str, body: str | None = None, ref: str = "") -> httpx.Request:
        if self._closed:
            raise ValueError("the client is closed")
        headers = {**self._headers, b"Cordon-Ref": ref.encode()} if ref else self._headers
        return httpx.Request(
            method, self._url + path, content=body, headers=headers, extensions={"timeout": _TIMEOUT.as_dict()}
        )

    def _send(self, request: httpx.Request, key: str = "result") -> dict[str, Any]:
        pool = self._pools.get(os.getpid()) or self._pools.setdefault(
            os.getpid(),
            httpx.HTTPTransport(uds=self._socket, verify=self._tls, limits=httpx.Limits(max_connections=None)),
        )
        with self._reaching(), contextlib.closing(pool.handle_request(request)) as response:
            response.read()
        return _answer(response, key)

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.RequestError as error:
            ended = self._server.obituary() if self._server else ""
            raise TransportError(ended or f"no answer from {self._socket or self._url}: {error!r}") from error


def _checked(url: str) -> str:
    """Refuse a URL that would send the token and the input over a network in the clear."""
    parts = urlsplit(url)
    try:
        loopback = ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        loopback = parts.hostname == "localhost"
    if not (parts.scheme == "https" and parts.hostname or parts.scheme == "http" and loopback):
        raise ValueError("url must be https://HOST:PORT, http:// with a loopback address, or unix:PATH")
    return parts.geturl().rstrip("/")


def _answer(response: httpx.Response, key: str) -> dict[str, Any]:
    """Return an answer that has key, or raise the error that it stands for."""
    try:
        answer: dict[str, Any] = response.json()
        if response.status_code == 200 and key in answer:
            return answer
        problem = answer["error"]
        error = KINDS.get(problem["kind"], Error)(problem["message"])
        error.kind, error.retry, error.run = problem["kind"], problem["retry"], answer.get("run")
        if isinstance(error, FailedError):
            error.step, error.service, error.status = map(problem.get, ("step", "service", "status"))
        if isinstance(error, BusyError):
            error.retry_after = float(response.headers.get("Retry-After", 1))
    except (ValueError, KeyError, TypeError):
        raise TransportError(f"the answer is not Cordon's: {response.status_code} {response.text[:200]!r}") from None
    raise error
