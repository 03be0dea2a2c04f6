"""The text of a file, in whichever encoding it was saved."""

from bs4 import UnicodeDammit
from bs4.dammit import EncodingDetector


def decode_text(content: bytes) -> str:
    """Decode by a byte order mark, else as UTF-8, else in the encoding that seems to fit."""
    if not EncodingDetector.strip_byte_order_mark(content)[0]:
        return ""  # bs4 would warn that it could not decode this
    return UnicodeDammit(content, user_encodings=["utf-8"]).unicode_markup or ""
