class RejectedError(Exception):
    """`reason` is one of Prerender.io's where it has one. `advice`, if any, is the reply's body."""

    def __init__(self, status: int, reason: str, advice: str = "") -> None:
        super().__init__(advice or reason)
        self.status = status
        self.reason = reason
        self.advice = advice


def bad_request(advice: str) -> RejectedError:
    return RejectedError(400, "bad-request", advice)
