"""The shop whose stores each release leaves in tests/control/releases."""

from pathlib import Path

FOLDER = Path(__file__).parents[1] / "control" / "releases"

# The page is long enough for its previous snapshot to be stored as a difference.
SCRIPT = """
show(`<p>${euros(p.price)}</p><a href="/p/1">More</a>${"<p>Fired twice.</p>".repeat(3000)}`);
offer(p.price);
"""
PRICES = (12.5, 24.9, 31.25, 48.75, 55.5)
RENDERED_AGAIN = {"/p/1": {"price": 13.5}}
PATCHED = {"/p/2": {"price": 26.9}}
SETTINGS = {"devices": {"default": ["desktop", "mobile"]}, "probe": {"mode": "manual"}}


def releases_with(suffix):
    """Return the versions that have left such a file."""
    return sorted(file.name.removesuffix(suffix) for file in FOLDER.glob(f"*{suffix}"))
