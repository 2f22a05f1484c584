"""Run code you don't trust on data you care about.

with cordon.Client(["shipping.cordon"]) as client:
    cents = client.call("shipping", "quote", {"order": order})
"""

from ._client import Client
from ._errors import (
    BusyError,
    Error,
    FailedError,
    ForbiddenError,
    InputError,
    InternalError,
    LaunchError,
    MethodError,
    NotFoundError,
    RefusedError,
    SlowError,
    TooLargeError,
    TransportError,
    UnauthorizedError,
)
from ._values import content, read_dir, read_file

__all__ = [
    "BusyError",
    "Client",
    "Error",
    "FailedError",
    "ForbiddenError",
    "InputError",
    "InternalError",
    "LaunchError",
    "MethodError",
    "NotFoundError",
    "RefusedError",
    "SlowError",
    "TooLargeError",
    "TransportError",
    "UnauthorizedError",
    "content",
    "read_dir",
    "read_file",
]
