"""The cordon program that came in the wheel."""

import functools
import importlib.metadata
import logging
import os
from collections.abc import Iterable

from ._errors import LaunchError

_log = logging.getLogger("cordon")


@functools.cache
def program() -> str:
    """Return its path. PATH is not searched, since it may lead to another version."""
    for package in importlib.metadata.distributions(name="cordon"):
        for file in package.files or ():
            if file.name == "cordon" and os.path.isfile(path := str(file.locate())):
                return os.path.abspath(path)
    raise LaunchError("the cordon program is not installed with this package: install the wheel with pip")


def arguments(routes: Iterable[str], flags: Iterable[str]) -> list[str]:
    if isinstance(routes, str | dict) or isinstance(flags, str | dict):
        raise TypeError('routes and flags are lists, as in routes=["SERVICE_URL=TARGET_URL"], flags=["--retry", "3"]')
    return [*(f"--route={route}" for route in routes), *flags]


def log(line: str) -> None:
    """Pass on a line of its stderr."""
    _log.log(logging.WARNING if line.startswith("warning:") else logging.INFO, "%s", line)
