class OperatorError(Exception):
    """A problem that the operator can fix. Its message is one line: the cause, then the fix."""


class BadRequestError(OperatorError):
    """What was asked for makes no sense, whatever the state of the system."""


class NotFoundError(OperatorError):
    """What was asked about does not exist."""
