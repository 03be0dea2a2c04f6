import random

from control.reports.differences import compare_versions, unified_diff
from protos.render_pb2 import Facts, ProductOffer


def patched(old, hunks):
    lines, at = [], 0
    for line in hunks:
        if line.startswith("@@"):
            start = int(line.split()[1][1:].split(",")[0]) - 1
            lines += old[at:start]
            at = start
            continue
        if line[0] != "+":
            assert old[at] == line[1:]
            at += 1
        if line[0] != "-":
            lines.append(line[1:])
    return lines + old[at:]


def test_a_diff_turns_the_old_lines_into_the_new():
    dice = random.Random(1)
    for _ in range(500):
        kinds = dice.choice([2, 10, 100])
        old, new = ([str(dice.randrange(kinds)) for _ in range(dice.randrange(30))] for _ in "ab")
        if dice.random() < 0.5:
            new = [line for line in old if dice.random() < 0.9] + new[:2]
        assert patched(old, unified_diff(old, new)) == new


def test_two_far_apart_changes_in_a_2_mb_page_are_two_changes():
    def version(first, last):
        prices = [first, *range(1, 19_999), last]
        card = '<li class="card"><h2>Boot {}</h2><p>Only <b>{} EUR</b></p>'
        card += "<button>Add to the basket now</button></li>"
        html = "".join(card.format(n, price) for n, price in enumerate(prices))
        offers = [ProductOffer(sku="b0", price=str(first), currency="EUR")]
        return f"<script>{first}</script>{html}".encode(), Facts(title="Boots", offers=offers)

    before, after = version(0, 7), version(5, 8)
    changes = compare_versions(before, after, 1000)
    assert len(before[0]) > 2_000_000
    assert [(it.name, it.before, it.after) for it in changes.facts] == [
        ("Offer b0", "0 EUR", "5 EUR")
    ]
    moved = [line for line in changes.text.lines if line[0] in "+-"]
    assert moved == ["-Only 0 EUR", "+Only 5 EUR", "-Only 7 EUR", "+Only 8 EUR"]
    assert sum(line[0] in "+-" for line in changes.html.lines) == 6
