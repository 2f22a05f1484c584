"""One exception for each kind of error that the server has, and two for not reaching it."""


class Error(Exception):
    """The base of Cordon's exceptions. Its message may quote a task."""

    kind: str = ""
    retry: bool = False
    """Whether the same call could succeed later."""
    run: str | None = None
    """The run's name in the log, if a step was reached."""


class InputError(Error):
    """The input is not valid."""

    kind = "input"


class UnauthorizedError(Error):
    """The token is missing or wrong."""

    kind = "unauthorized"


class ForbiddenError(Error):
    """The server does not answer to this host name."""

    kind = "forbidden"


class RefusedError(Error):
    """The endorsement, the policy or the seal refuses the function."""

    kind = "refused"


class NotFoundError(Error):
    """There is no such function."""

    kind = "not_found"


class MethodError(Error):
    """The route takes another method."""

    kind = "method"


class SlowError(Error):
    """The input came too slowly."""

    kind = "slow"


class TooLargeError(Error):
    """The input is past the server's limit."""

    kind = "too_large"


class FailedError(Error):
    """The function ran, and failed."""

    kind = "failed"
    step: str | None = None
    service: str | None = None
    status: int | None = None
    """The service's last answer to the step."""


class BusyError(Error):
    """The server has no room, and nothing ran."""

    kind = "busy"
    retry_after: float = 1.0
    """How many seconds to wait."""


class InternalError(Error):
    """The machine that ran the call failed."""

    kind = "internal"


class LaunchError(Error):
    """Cordon's program did not start."""

    kind = "launch"


class TransportError(Error):
    """No answer came from a Cordon server. The call may have run."""

    kind = "transport"


KINDS = {error.kind: error for error in Error.__subclasses__()}
