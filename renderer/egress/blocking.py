"""Requests that add nothing to a snapshot."""

from collections.abc import Mapping

from yarl import URL

from prerender_core.egress import matches

# Tag managers are absent on purpose: sites use them to add structured data and canonicals.
TRACKERS = frozenset(
    """
    2mdn.net adnxs.com adroll.com adservice.google.com adsrvr.org amazon-adsystem.com
    amplitude.com analytics.google.com analytics.tiktok.com api.segment.io bam.nr-data.net
    bat.bing.com browser-intake-datadoghq.com casalemedia.com chartbeat.com chartbeat.net
    clarity.ms cloudflareinsights.com connect.facebook.net contentsquare.net crazyegg.com
    criteo.com criteo.net ct.pinterest.com demdex.net doubleclick.net fullstory.com
    google-analytics.com googleadservices.com googlesyndication.com googletagservices.com
    heapanalytics.com hotjar.com hotjar.io hs-analytics.net ingest.sentry.io ingest.us.sentry.io
    js-agent.newrelic.com lr-ingest.io mc.yandex.ru mixpanel.com moatads.com mouseflow.com
    openx.net outbrain.com plausible.io pubmatic.com px.ads.linkedin.com quantserve.com
    rubiconproject.com sc-static.net scorecardresearch.com snap.licdn.com static.ads-twitter.com
    stats.wp.com taboola.com tr.snapchat.com
    """.split()  # noqa: SIM905
)


def is_blocked(url: URL, patterns: tuple[str, ...]) -> bool:
    labels = (url.raw_host or "").split(".")
    is_tracker = any(".".join(labels[start:]) in TRACKERS for start in range(len(labels)))
    return is_tracker or matches(str(url), patterns)


def is_media(headers: Mapping[str, str]) -> bool:
    """Images and fonts are turned off in the browser, but it has no switch for audio and video.

    Over plain http it does not say what a request is for, and the player's range has to tell.
    """
    purpose = headers.get("Sec-Fetch-Dest")
    return purpose in ("audio", "video") if purpose else headers.get("Range") == "bytes=0-"
