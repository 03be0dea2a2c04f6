from weakref import WeakKeyDictionary

from mitmproxy import http

from proxy_addons.policy.answers import reason_phrase
from proxy_addons.policy.exchange import Exchange
from proxy_addons.policy.messages import Request, Sender

# Not in the flow's metadata, which mitmproxy must be able to save to a file.
EXCHANGES: WeakKeyDictionary[http.HTTPFlow, Exchange] = WeakKeyDictionary()


def request_of(flow: http.HTTPFlow) -> Request:
    head, client = flow.request.data, flow.client_conn
    target, headers = head.path, list(head.headers.fields)
    if not flow.request.is_http2:
        if head.authority:  # absolute-form, or CONNECT
            target = b"//".join((head.scheme + b":", head.authority + head.path))
    elif head.authority and (b"host", head.authority) not in headers:
        headers.insert(0, (b"host", head.authority))
    method, version = head.method.decode("latin-1"), head.http_version.decode("latin-1")
    peer = client.peername[0].removeprefix("::ffff:")
    return Request(method, target, version, Sender(headers, peer, client.tls_established))


def send_any_answer(flow: http.HTTPFlow, exchange: Exchange) -> None:
    if answer := exchange.answer:
        # Not Response.make, which would compress the body again and recount its length.
        now = flow.request.timestamp_start
        flow.response = http.Response(
            b"HTTP/1.1",
            answer.status,
            reason_phrase(answer.status),
            http.Headers(answer.headers),
            answer.body,
            None,
            now,
            now,
        )
