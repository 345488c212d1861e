"""Requests that cannot be met, each with its HTTP status."""


class Refusal(Exception):
    """The message names the cause and the way out, and is sent as ``detail``."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class NotFound(Refusal):
    def __init__(self, message: str) -> None:
        super().__init__(message, 404)
