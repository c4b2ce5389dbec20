"""Matplotlib fonts for the user's text, which may be in any script."""

import dataclasses
import functools
import unicodedata
from contextlib import suppress
from typing import Any

import matplotlib
from matplotlib import font_manager

_REGULAR_WEIGHT = 400


def make_renderable(text: str, fallback: str) -> str:
    """`text` if installed fonts cover it; otherwise `fallback` and the ASCII part of `text`."""
    if _find_fallback_families(text) is not None:
        return text
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    has_words = any(character.isalnum() for character in ascii_text)
    return f"{fallback}: {' '.join(ascii_text.split())}" if has_words else fallback


def get_font_options(text: str) -> dict[str, Any]:
    """Keyword arguments for a `Text` that shows `text`; empty if the default font covers it."""
    families = _find_fallback_families(text.replace("\n", ""))
    return {"fontfamily": [*matplotlib.rcParams["font.family"], *families]} if families else {}


def _find_fallback_families(text: str) -> list[str] | None:
    """The families that cover what the default font lacks, or None if no installed ones do."""
    if text.isascii():
        return []
    default_path = font_manager.findfont(font_manager.FontProperties())
    missing = frozenset(text) - _find_covered_characters(default_path, frozenset(text))
    families = []
    while missing:
        if (match := _find_best_font(missing)) is None:
            return None
        families.append(match[0])
        missing -= match[1]
    return families


@functools.cache
def _find_best_font(characters: frozenset[str]) -> tuple[str, frozenset[str]] | None:
    """The family that covers the largest subset of `characters`, and that subset."""
    best, best_covered = None, frozenset[str]()
    for entry in _list_fonts():
        if len(covered := _find_covered_characters(entry.fname, characters)) > len(best_covered):
            best, best_covered = entry, covered
        if best_covered == characters:
            break
    if best is None:
        return None
    # The alias selects this exact file. Matplotlib warns about a family with no regular weight.
    alias = dataclasses.replace(best, name=f"{best.name} (fallback)", weight=_REGULAR_WEIGHT)
    if alias not in font_manager.fontManager.ttflist:
        font_manager.fontManager.ttflist.append(alias)
    return alias.name, best_covered


@functools.cache
def _list_fonts() -> list[font_manager.FontEntry]:
    """Upright fonts, regular sans-serif ones first."""
    manager = font_manager.fontManager
    # Matplotlib's cache lacks the fonts that were installed after it was written.
    for path in set(font_manager.findSystemFonts()) - {entry.fname for entry in manager.ttflist}:
        with suppress(OSError, RuntimeError):
            manager.addfont(path)
    entries = [
        entry
        for entry in manager.ttflist
        if entry.style == "normal"
        and getattr(entry, "index", 0) == 0
        # Last Resort has a placeholder box for every character.
        and "lastresort" not in entry.name.replace(" ", "").lower()
    ]
    return sorted(
        entries, key=lambda e: (e.weight != _REGULAR_WEIGHT, "Sans" not in e.name, e.name, e.fname)
    )


def _find_covered_characters(path: str, characters: frozenset[str]) -> frozenset[str]:
    try:
        font = font_manager.get_font(path)
    except OSError, RuntimeError:
        return frozenset()
    return frozenset(character for character in characters if font.get_char_index(ord(character)))
