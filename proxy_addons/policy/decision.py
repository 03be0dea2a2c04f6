"""The serving rule under the names that release 0.1.0 gave it. It is in prerender_core.serving."""

from prerender_core import serving
from prerender_core.settings.serving import ServeSettings
from prerender_core.sites import Location
from proxy_addons.policy.messages import Request

Source = serving.AnswerSource
Decision = serving.ServingDecision
decide = serving.choose_source
BYPASSING_HEADERS = frozenset(b"authorization content-length transfer-encoding upgrade".split())

_ALWAYS_ON = ServeSettings()


def bypass_reason(request: Request, location: Location | None) -> str | None:
    """Return why a crawler's request is not for a page that we prerender."""
    outcome = serving.on_request(request.method, request.fields, location, "", _ALWAYS_ON)
    return outcome if isinstance(outcome, serving.BypassReason) else None
