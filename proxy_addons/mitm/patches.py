from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http import _http1

from proxy_addons.internals.http1 import ClientEnd, OriginEnd, error_response
from proxy_addons.internals.http2 import Http2ClientEnd
from proxy_addons.internals.stream import Stream


def install_patches() -> None:
    """mitmproxy's HTTP layer finds these by name, and offers no other way to choose them."""
    vars(http).update(
        HttpStream=Stream, Http1Server=ClientEnd, Http1Client=OriginEnd, Http2Server=Http2ClientEnd
    )
    vars(_http1).update(make_error_response=error_response)
