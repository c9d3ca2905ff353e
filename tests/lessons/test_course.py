"""Properties of every lesson. Each lesson's own claims are tested in test_*_claims.py."""

import re
from itertools import groupby
from pathlib import Path

import pytest

from nablascope.app.service.lessons import load_lessons
from nablascope.engine import run
from support.lessons import extract_numbers, get_text

TEST_DIRECTORY = Path(__file__).parent
LESSONS = load_lessons("en")
LESSON_IDS = [lesson.id for lesson in LESSONS]
CHINESE_PATTERN = re.compile("[\u4e00-\u9fff]")


def test_every_lesson_has_a_test_of_its_claims():
    source = "".join(file.read_text(encoding="utf-8") for file in TEST_DIRECTORY.glob("test_*.py"))
    tested = [name.replace("_", "-") for name in re.findall(r"^def test_(\w+)\(cases\)", source, re.MULTILINE)]
    assert sorted(tested) == sorted(LESSON_IDS)


def test_the_manual_lists_every_lesson_in_order():
    manual = (TEST_DIRECTORY.parents[1] / "docs/guide/lessons.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| `([a-z-]+)` \|", manual, re.MULTILINE) == LESSON_IDS


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_lessons_of_a_topic_are_consecutive(language):
    topics = [topic for topic, _ in groupby(lesson.topic for lesson in load_lessons(language))]
    assert len(topics) == len(set(topics))


def test_the_api_lists_lessons_that_use_every_kind_of_layer_taught(client):
    listed_lessons = client.get("/api/examples").json()
    assert [lesson["id"] for lesson in listed_lessons] == LESSON_IDS
    responses = [
        client.post("/api/step?include=loss.terms&remedies=false", json=case["step"]).raise_for_status().json()
        for lesson in listed_lessons
        for case in (lesson, *lesson["changes"])
    ]
    assert {layer["type"] for response in responses for layer in response["layers"]} >= {
        *("dense", "batch_norm", "residual", "conv2d", "max_pool", "avg_pool", "flatten"),
        *("embedding", "conv1d", "global_max_pool", "k_max_pool", "chunk_max_pool"),
        *("rnn", "gru", "lstm", "encoder_decoder", "attention"),
    }


@pytest.mark.parametrize("lesson", LESSONS, ids=LESSON_IDS)
def test_a_lesson_is_short_and_its_view_refers_to_existing_elements(lesson):
    assert len(get_text(lesson).split()) <= 70
    assert 1 <= len(lesson.changes) <= 3
    for change in lesson.changes:
        assert (change.step, change.view) != (lesson.step, lesson.view)
    for case in (lesson, *lesson.changes):
        trace = run(case.step)
        if "cell" in case.view:
            trace.parse_element_address(case.view["cell"], ())
        assert case.view.get("focus", "loss") in {"loss", *trace.plan.nodes, case.view.get("cell")}
        assert case.view.get("sample", 0) < trace.plan.input.shape.batch_size


@pytest.mark.parametrize(("english", "chinese"), list(zip(LESSONS, load_lessons("zh"), strict=True)), ids=LESSON_IDS)
def test_the_chinese_text_is_complete_and_quotes_the_same_numbers(english, chinese):
    assert len(chinese.text) == len(english.text)
    for text in (chinese.topic, chinese.title, *chinese.text, *(change.label for change in chinese.changes)):
        assert CHINESE_PATTERN.search(text)
    for english_case, chinese_case in zip((english, *english.changes), (chinese, *chinese.changes), strict=True):
        assert CHINESE_PATTERN.search(get_text(chinese_case))
        assert extract_numbers(get_text(chinese_case)) == extract_numbers(get_text(english_case))
