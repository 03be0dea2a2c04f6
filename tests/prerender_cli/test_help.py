import pytest

from prerender_cli.main import main


def test_help_shows_flags_without_a_value_and_defaults_as_they_are_typed(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["prerender", "sitemap", "add", "--help"])
    with pytest.raises(SystemExit):
        main()
    shown = capsys.readouterr().out
    assert "--wait" in shown
    assert "<bool>" not in shown
    assert "prerender-data]" in shown
