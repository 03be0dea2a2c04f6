class OperatorError(Exception):
    """A problem that the operator can fix. Its message is one line: the cause, then the fix."""
