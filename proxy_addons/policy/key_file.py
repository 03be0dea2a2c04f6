from typing import TYPE_CHECKING

from prerender_core.settings.sites import Site
from proxy_addons.policy import answers
from proxy_addons.policy.exchange import Exchange
from proxy_addons.policy.messages import Request

if TYPE_CHECKING:
    from proxy_addons.policy.policy import Policy


class KeyFile(Exchange):
    """The file by which a search engine checks that IndexNow announcements are the site's."""

    decision = "hit"

    def __init__(self, policy: "Policy", request: Request, site: Site) -> None:
        super().__init__(policy, request, site, "indexnow_key")
        key = request.target.removeprefix(b"/").removesuffix(b".txt")
        self._answer_with(answers.text(key, policy.clock.now()))

    def _url(self) -> str:
        return f"{self.site.url}/KEY.txt"
