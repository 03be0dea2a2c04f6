from collections.abc import Sequence, Set

from proxy_addons.addons.cache import Cache
from proxy_addons.addons.gate import Gate
from proxy_addons.addons.origin_answer import OriginAnswer
from proxy_addons.addons.request_log import RequestLog
from proxy_addons.addons.streaming import Streaming
from proxy_addons.policy.policy import Policy


def chain(policy: Policy, theirs: Sequence[object], their_hooks: Set[str]) -> list[object]:
    """The operator's addons see requests that passed the gate, and responses as we send them."""
    return [
        Gate(policy),
        OriginAnswer(),
        *theirs,
        Cache(),
        Streaming(their_hooks),
        RequestLog(policy),
    ]
