"""What the shop sells. Only changes are stored; everything else follows from a product's number."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

SIZE_SURCHARGE_CENTS = {"S": 0, "M": 0, "L": 400, "XL": 800}
DISCONTINUED_EVERY = 13

_LINES = ("Alder", "Bracken", "Cairn", "Dune", "Estuary", "Fell", "Gorse", "Heath", "Islet")
_COLOURS = (
    ("Moss", "#5f7a4d"),
    ("Rust", "#b4552d"),
    ("Navy", "#2f4468"),
    ("Ochre", "#cf9a2e"),
    ("Plum", "#74405f"),
    ("Slate", "#5d6b75"),
    ("Teal", "#2c7873"),
)
_KINDS = (
    ("Tee", "tee", 2400, "Heavy organic cotton, washed soft and cut straight for everyday wear."),
    ("Jumper", "jumper", 8900, "Lambswool in a close rib that holds its shape through the winter."),
    ("Jacket", "jacket", 14900, "Waxed canvas with taped seams and two deep pockets for maps."),
    ("Beanie", "beanie", 1900, "Double-knit merino that stays warm when the weather turns wet."),
)


@dataclass(frozen=True)
class Product:
    id: int
    name: str
    shape: str
    colour: str
    description: str
    price_cents: int

    @property
    def path(self) -> str:
        return f"/products/{self.id}"

    @property
    def price(self) -> str:
        """The default size's price, as the page and its JSON-LD offer spell it."""
        return self.price_of("M")

    def price_of(self, size: str) -> str:
        return f"{(self.price_cents + SIZE_SURCHARGE_CENTS[size]) / 100:.2f}"


class Catalogue:
    """`size` products are on sale. Every 13th number is skipped: that product is discontinued."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._prices: dict[int, int] = {}
        self._withdrawn: set[int] = set()
        self._random = random.Random(0)

    def ids(self, start: int = 0, stop: int | None = None) -> Iterator[int]:
        """Yield the numbers of the products on sale, or of those at positions `start` to `stop`."""
        numbers = map(_number_at, range(self.size)[start:stop])
        return (number for number in numbers if number not in self._withdrawn)

    def find(self, number: int) -> Product | None:
        known = 1 <= number <= _number_at(self.size - 1) and number % DISCONTINUED_EVERY
        return self[number] if known and number not in self._withdrawn else None

    def __getitem__(self, number: int) -> Product:
        kind, shape, base_cents, description = _KINDS[number % len(_KINDS)]
        colour_name, colour = _COLOURS[number % len(_COLOURS)]
        name = f"{_LINES[number % len(_LINES)]} {kind} in {colour_name}, No. {number}"
        price_cents = self._prices.get(number, base_cents + number % 11 * 100)
        return Product(number, name, shape, colour, description, price_cents)

    def set_price(self, number: int, cents: int) -> None:
        self._prices[number] = cents

    def change_prices(self, numbers: Iterable[int]) -> None:
        """Move each of these prices a little, up or down. None stays the same."""
        for number in numbers:
            cents, step = self[number].price_cents, self._random.randint(1, 6) * 50
            falls = cents > 1000 and self._random.random() < 0.5
            self.set_price(number, cents - step if falls else cents + step)

    def sample(self, count: int) -> list[int]:
        """Pick some products' numbers, the same ones on every run."""
        return [_number_at(position) for position in self._random.sample(range(self.size), count)]

    def withdraw(self, number: int) -> None:
        self._withdrawn.add(number)

    def restore(self, number: int) -> None:
        self._withdrawn.discard(number)


def _number_at(position: int) -> int:
    return position + 1 + position // (DISCONTINUED_EVERY - 1)
