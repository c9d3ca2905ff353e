"""Everything that a user reads exists in both languages."""

import re

import pytest
from babel.messages.pofile import read_po

from nablascope.app.language import LOCALES_DIRECTORY, load_catalog
from nablascope.engine.common.messages import create_plural_message
from scripts.translations import ROOT, extract_templates


@pytest.fixture(scope="module")
def template_ids():
    return {message.id for message in extract_templates() if message.id}


def find_placeholders(text):
    return set(re.findall(r"\{(\w+)\}", text))


def test_the_catalog_translates_exactly_the_templates_in_use(template_ids):
    with (LOCALES_DIRECTORY / "zh.po").open("rb") as file:
        assert {message.id for message in read_po(file) if message.id and any(message.string)} == template_ids


def test_the_extractor_finds_every_template():
    """Babel's JavaScript lexer skips the rest of a file after a regular expression that it misreads."""
    call_pattern = r'(?<![\w.])(?:t|translatePlural)\(\s*"([^"\\]+)"'
    for path in ROOT.glob("static/**/*.js"):
        assert set(re.findall(call_pattern, path.read_text("utf-8"))) <= load_catalog("zh").keys(), path


def test_translations_keep_their_placeholders():
    for template, translation in load_catalog("zh").items():
        assert find_placeholders(translation) - {"count"} == find_placeholders(template) - {"count"}, template
        assert "{count}" in translation or "{count}" not in template, template


@pytest.mark.parametrize(("count", "english"), [(1, "1 parameter"), (0, "0 parameters"), (1200, "1,200 parameters")])
def test_a_plural_message_agrees_with_its_count(count, english):
    message = create_plural_message("{count} parameter", "{count} parameters", count)
    assert (message.render(), message.render(load_catalog("zh"))) == (english, f"{count:,} 个参数")
