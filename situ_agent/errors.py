"""Expected failures. Each message is one line that names the cause and, where there is one, the fix."""

from typing import ClassVar, Literal

Status = Literal["answered", "not_found", "unusable", "failed", "skipped"]


class SituError(RuntimeError):
    """Any expected failure. Raised inside a path, it ends that path alone, with `status`.

    As a RuntimeError, it is not retried by LangGraph's default policy, and LangGraph Server shows its text.
    """

    status: ClassVar[Status] = "failed"


class InputError(SituError):
    """An image, question, option or setting cannot be used."""


class ModelError(SituError):
    """The model or its server refused a request, or cannot be set up."""


class Unavailable(ModelError):
    """The server stayed unreachable or overloaded through every retry; asking later may work."""


class Overloaded(Unavailable):
    """Too many questions are waiting for the model already."""


class TimedOut(SituError):
    """The question's deadline passed."""


class NotFound(SituError):
    """The model saw no such thing."""

    status = "not_found"


class Unusable(SituError):
    """A reply could not be read, looped or was cut off."""

    status = "unusable"


class Unreadable(Unusable):
    """The thing is there, but too small, dark or blurred to make out. The result is then `unsure`."""


class Skipped(SituError):
    """The path does not suit this question, image, model or budget."""

    status = "skipped"
