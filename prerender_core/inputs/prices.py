"""What looks like a price, by its name or by how it is written."""

import re
from collections.abc import Iterable
from functools import lru_cache
from zlib import crc32

CURRENCY = r"(?:[$€£¥₹₩₽₺]|\b(?:EUR|USD|GBP|JPY|CHF|CAD|AUD|SEK|NOK|DKK|PLN|CZK|INR|kr|zł)\b)"
_NUMBER = r"\d[\d.,]{0,20}"
_PRICE = re.compile(
    r"(?=[\d$€£¥₹₩₽₺A-Zkz])"  # passes quickly over most of a text
    rf"(?:(?<![\d.,])(?:({_NUMBER})\s?{CURRENCY}|((?:\d{{1,12}}[.,]){{1,4}}\d\d)(?![.,]?\d))"
    rf"|{CURRENCY}\s?({_NUMBER}))"
)
_PRICE_NAME = re.compile(r"price|amount|discount|cents|(?<![a-z])(?:vat|tax|cost)(?![a-z])", re.I)
_TIME_NAME = re.compile(r"(?:_at|At|[Tt]ime|stamp|[Dd]ate|[Uu]pdated)$")


@lru_cache(maxsize=8192)
def is_price_name(name: str) -> bool:
    """Return whether a field is named like a price, as `price.value` and `p.price` are."""
    return bool(_PRICE_NAME.search(".".join(name.split(".")[-2:]))) and not _TIME_NAME.search(name)


def prices_in(text: str) -> list[str]:
    """Return the numbers in a text that stand beside a currency or have two decimals."""
    return ["".join(groups).rstrip(".,") for groups in _PRICE.findall(text)]


def checksum_of_prices(prices: Iterable[str]) -> int:
    return crc32(" ".join(sorted(prices)).encode())


def has_currency(text: str) -> bool:
    return re.search(CURRENCY, text) is not None
