import pytest
from rich.console import Console

from prerender_cli.display import display, facts, table

URL = "https://shop.example/products/a-long-name"
REASON = "the origin answered with an error, and not for the first time"
ROWS = [(URL, 1200, REASON), ("/b", 3, "")]


def test_a_pipe_gets_one_line_to_a_row_and_no_padding(capsys):
    display(table(["URL", "Hits", ""], ROWS), facts({"Due": 3, "State": "retrying"}))
    assert capsys.readouterr().out.splitlines() == [
        f"{'URL':41}   Hits",
        f"{URL}  1,200  {REASON}",
        f"{'/b':41}      3",
        "",
        "Due    3",
        "State  retrying",
    ]


@pytest.mark.parametrize(("width", "margin"), [(80, 50), (60, 4)])
def test_a_terminal_wraps_only_the_last_column(capsys, width, margin):
    Console(width=width).print(table(["URL", "Hits", ""], ROWS))
    _, first, *more, _ = capsys.readouterr().out.splitlines()
    assert " ".join(" ".join([first, *more]).split()) == f"{URL} 1,200 {REASON}"
    assert {len(line) - len(line.lstrip()) for line in more} == {margin}


def test_a_short_last_column_stays_on_its_row(capsys):
    Console(width=45).print(table(["URL", "Next"], [(URL, "in 2h 5m")]), soft_wrap=True)
    assert capsys.readouterr().out.splitlines()[1:] == [f"{URL}  in 2h 5m"]
