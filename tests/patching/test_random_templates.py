"""Random templates, formats and values. A patch may decline, and never differs from a render.

PATCH_SEEDS=100-140 runs other seeds.
"""

import os
from random import Random

import pytest

from tests.kit.live_shop import PATCHED

pytestmark = pytest.mark.asyncio(loop_scope="module")

FIRST_SEED, LAST_SEED = map(int, os.environ.get("PATCH_SEEDS", "1-3").split("-"))
LOCALES = ("en-US", "de-DE", "fr-FR", "de-CH", "es-ES", "en-IN", "pl-PL", "nl-NL", "sv-SE")
# Each takes an amount in whole units as `x`.
FORMATS = (
    "x.toFixed(2)",
    "'$' + x",
    "x.toFixed(2).replace('.', ',') + ' zł'",
    "'£' + x.toLocaleString('LOCALE')",
    "'€' + Math.round(x)",
    "new Intl.NumberFormat('LOCALE', {style: 'currency', currency: 'EUR'}).format(x)",
    "new Intl.NumberFormat('LOCALE', {style: 'currency', currency: 'JPY'}).format(x)",
    "new Intl.NumberFormat('LOCALE', {style: 'currency', currency: 'USD',"
    " trailingZeroDisplay: 'stripIfInteger'}).format(x)",
)
# How the API writes an amount, and how the page reads it back.
ENCODINGS = (
    (lambda x: x, "v"),
    (lambda x: f"{x:.2f}", "Number(v)"),
    (lambda x: round(x * 100), "v / 100"),
    (lambda x: {"amount": f"{x:.2f}", "currency": "EUR"}, "+v.amount"),
)
PLACES = (
    "html += `<p class=price>${f(price)}</p>`",
    "html += `<p>Now <b>${f(price)}</b>, was <del>${f(was)}</del></p>`",
    "html += `<button aria-label='Buy for ${f(price)}' data-price=${price}>Buy</button>`",
    "html += `<div class=big>$${Math.floor(price)}<sup>${price.toFixed(2).slice(-2)}</sup></div>`",
    "html += `<ul>${others.map((x) => `<li><span class=price>${f(x)}</span>`).join('')}</ul>`",
    "html += `<table><tr><th>Price<td>${f(price)}<tr><th>Left<td>${p.stock}</table>`",
    "html += p.stock ? '<p class=yes>In stock</p>' : '<p class=no>Sold out</p><hr>'",
    "document.title = `${p.name} | ${f(price)}`",
    "head(`<meta name=description content='${p.name}, for ${f(price)} &amp; <fast>'>`)",
    "offer(price, p.stock > 0)",
)
TRAPS = (
    "html += `<p>${f(Math.round(price * 120) / 100)} with tax</p>`",
    "html += price < was * 0.8 ? '<b>Big sale</b>' : ''",
    "html += price === was ? '' : `<s>${f(was)}</s>`",
    "html += `<p>From ${f(Math.min(...others))}</p>`",
    "html += Number.isInteger(price) ? '<i>No small change</i>' : ''",
    "html += `<ol>${others.toSorted((a, b) => a - b).map((x) => `<li>${f(x)}`).join('')}</ol>`",
    "html += `<meter style='width: ${Math.min(price, 300)}px'></meter>`",
)


def random_template(random, *, with_trap):
    encode, decode = random.choice(ENCODINGS)
    parts = [PLACES[0], *random.sample(PLACES[1:], 4), *random.sample(TRAPS, with_trap)]
    random.shuffle(parts)
    blocks = (
        f"{{ const f = (x) => {random.choice(FORMATS)}; {part} }}".replace(
            "LOCALE", random.choice(LOCALES)
        )
        for part in parts
    )
    return (
        encode,
        f"""
        const read = (v) => {decode};
        const price = read(p.price), was = read(p.was_price);
        const others = p.others.map((each) => read(each.price));
        let html = ""; {" ".join(blocks)} show(html)""",
    )


def random_amount(random):
    ending = random.choice((0, 0.5, 0.99, 0.05, random.randrange(100) / 100))
    return round(int(10 ** random.uniform(0, 5.5)) + ending, 2)


def random_product(random, encode):
    amounts = [random_amount(random) for _ in range(5)]
    if random.random() < 0.2:  # two that are equal by chance
        amounts[random.randrange(1, 5)] = amounts[0]
    price, was, *others = map(encode, amounts)
    others = [{"price": each} for each in others]
    return {"price": price, "was_price": was, "others": others, "stock": random.randint(2, 90)}


@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
async def test_a_patch_is_what_a_render_gives(shop, seed):
    random, with_trap = Random(seed), seed % 3 == 0
    encode, script = random_template(random, with_trap=with_trap)
    print(script)
    products = [random_product(random, encode) for _ in range(4)]
    paths = await shop.publish(f"seed{seed}", products, script)

    statuses = []
    for _ in range(2):
        changes = {}
        for path in paths:
            new = random_product(random, encode) | {"stock": random.choice((0, 1, 7, 5000))}
            changes[path] = {name: new[name] for name in ("price", *random.sample(sorted(new), 1))}
        statuses += await shop.patch_then_render(changes)

    print("patched", statuses.count(PATCHED), "of", len(statuses), "with a trap" * with_trap)
    assert with_trap or PATCHED in statuses
    assert not (await shop.control.status()).patch_mismatches
