"""Whatever a site's pages and answers hold, reading them ends soon, and without an exception.

The examples were found by fuzzing. Those that are long once took quadratic time or worse.
"""

import json

from hypothesis import example, given

from control.comparison.differences import PageAnswer, differences
from control.model.site_faults import common_cause
from prerender_core.facts import read_facts
from prerender_core.inputs.answers import ParsedAnswer
from prerender_core.link_lists import unpack_links
from prerender_core.patching.numbers import NumberFormat
from prerender_core.patching.slots import written
from prerender_core.patching.values import AMOUNT, read_values
from prerender_core.private_links import has_credential, without_credentials
from prerender_core.redaction import HIDDEN, redact_text
from renderer.details import read_details
from renderer.headers import safe_headers
from renderer.markdown.document import as_markdown
from renderer.markdown.layout import split_capture
from tests.kit.control import SITE
from tests.kit.damage import damaged
from tests.kit.website import SITES, html, product

URL = f"{SITE}/mug"
FLIGHT = b'1:I["a",["b.js"],"c"]\n2:T5,hello3:{"a":"$2"}\n0:["$","p",null,{"children":"$3:a"}]\n'
PLACEHOLDER = b'<!--$?--><template id="B:0"></template>'
STREAMED = PLACEHOLDER + b'<!--/$--><div id="S:0">9</div><script>$RC("B:0","S:0")</script>'
PUSHED = f"<script>self.__next_f.push([1,{json.dumps(FLIGHT.decode())}])</script>".encode()
DEVALUE = b'{"type":"data","uses":{},"data":[{"price":1,"tags":2},12.5,["Set",1,0]]}'
PAGE = html("Mug", "/a?b=1", head=product(), body="<s>€15</s> 1.299,50 €").encode()
GRID = (
    b"<div role=table><p\0row\0><i\0cell\0 aria-colspan=2>\0<s>\0a\0</s>\0</i></p><ol start=3><li>b"
)


def checksums_of(content_type, body):
    """Return the checksums of an answer, and of a copy that is written from its values."""
    headers, is_document = [("Content-Type", content_type)], content_type == "text/html"
    answer = ParsedAnswer(200, headers, body, is_document=is_document)
    rewritten = answer.rewritten_body(lambda name, value, place: value)
    assert answer.summary("kind").SerializeToString()
    return answer.checksums, ParsedAnswer(
        200, headers, rewritten, is_document=is_document
    ).checksums


@given(damaged(FLIGHT))
@example(b"1:T\n")
def test_damaged_flight_data_is_still_watched(body):
    checksums, _ = checksums_of("text/x-component", body)
    assert checksums


@given(damaged(DEVALUE, b'{"a":[1,"2.50",{"123456":"{\\"b\\":1}"}]}', b'{"a":1}\n{"a":2}\n'))
def test_damaged_json_is_written_back_as_it_was_read(body):
    checksums, rewritten = checksums_of("application/json", body)
    assert checksums == rewritten != {}


@given(damaged(b"window.state = {price: 1.5e3, 'name': \"Mug\", tags: [-.5, true]}"))
@example(b"x = " + b"9" * 100_000 + b"a")
@example(b"x = " + b"\\'" * 500_000)
def test_a_damaged_script_is_still_watched(body):
    checksums, rewritten = checksums_of("text/javascript", body)
    assert checksums == rewritten != {}


@given(damaged(STREAMED, PUSHED, PAGE))
@example(b"<p>" + STREAMED.replace(b"<!--/$-->", b""))
@example(
    b"<p>"
    + PLACEHOLDER
    + b"<i id=S:0></i><b id=P:1></b><u id=S:1></u>"
    + b'<script>$RC("B:0","S:0");$RS("S:1","P:1")</script>'
)
def test_a_damaged_document_is_still_watched(body):
    checksums, _ = checksums_of("text/html", body)
    assert checksums


@given(damaged(PAGE, GRID))
def test_a_damaged_page_has_details_and_markdown(capture):
    snapshot, laid_out = split_capture(capture.decode(errors="replace"))
    facts = read_facts(snapshot, URL)
    followed, _ = unpack_links(read_details(laid_out, URL, facts, SITES).links)
    assert all(SITES.locate(link).key == link for link in followed)
    assert as_markdown(laid_out, URL, facts).startswith("---\n")


@given(damaged("Was €1.299,50, now 1 299,5 zł: save 20% or 5 % off".encode()))
@example(b"a 7, " * 20_000)
def test_every_amount_that_is_taken_from_a_text_can_be_written_again(text):
    kept = read_values(1, AMOUNT, [text.decode(errors="replace")])
    assert len(written(kept, NumberFormat().name)) == len(kept.values)


@given(damaged(b'</a>; rel="canonical", <b.js>; rel=preload; as="a,b"'))
@example(b"\xff")
def test_a_damaged_header_is_dropped_or_can_be_sent(value):
    headers = [(name, value.decode(errors="surrogateescape")) for name in ("Link", "X-Robots-Tag")]
    assert all(text.isascii() and text.isprintable() for _, text in safe_headers(headers))
    assert not list(differences(URL, PageAnswer(200, headers), PageAnswer(200, headers)))


@given(damaged(b"/verify/481516?key=9f8a7b6c5d4e3f2a;b#!/eyJhbGciOiJI.abcdefghi."))
def test_a_private_link_stays_private_whatever_follows_its_token(rest):
    target = "/confirm?token=s3cret&" + rest.decode(errors="replace")
    assert has_credential(target)
    assert "s3cret" not in without_credentials(target)


@given(damaged(b'v={"a":"b"}&c=1: status 500'))
@example(b"v" + b"=" * 500_000)
@example(b"?" * 500_000)
def test_a_failed_request_loses_its_token_whatever_follows_it(rest):
    message = redact_text(f"GET {SITE}/api?token=s3cret&" + rest.decode(errors="replace"))
    assert message.startswith(f"GET {SITE}/api?token={HIDDEN}")
    assert common_cause(message[:250], URL).startswith(f"GET {SITE}/api")
