"""The supported languages and their message catalogs."""

from functools import cache
from pathlib import Path
from typing import Literal

import polib

Language = Literal["en", "zh"]

LOCALES_DIRECTORY = Path(__file__).parent / "locales"


@cache
def load_catalog(language: Language) -> dict[str, str]:
    """Return the translations by English template, for both the server and the page. Empty for English."""
    if language == "en":
        return {}
    entries = polib.pofile(LOCALES_DIRECTORY / f"{language}.po").translated_entries()
    return {entry.msgid: entry.msgstr or entry.msgstr_plural[0] for entry in entries}  # Chinese has one plural form
