import sys

from tests.runs.small_runs import train_small_run


def test_terminal_shows_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    train_small_run(progress=True)
    printed = capsys.readouterr().err
    assert "━" in printed
    assert "steps/s" in printed
