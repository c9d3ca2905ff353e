"""The lessons. Each is a JSON file in `app/lessons/`, and the file names give the order."""

import json
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ...engine.request.editor import get_at_path, set_at_path
from ..language import Language

LESSONS_DIRECTORY = Path(__file__).parents[1] / "lessons"

type Json = dict[str, Any]


@dataclass(frozen=True)
class Change:
    label: str
    step: Json
    """The lesson's request with this change applied."""
    view: Json
    text: str
    """What to observe after the change."""


@dataclass(frozen=True)
class Lesson:
    id: str
    topic: str
    title: str
    text: list[str]
    step: Json
    view: Json
    """The page's view state."""
    changes: list[Change]


@cache
def load_lessons(language: Language) -> list[Lesson]:
    """Return every lesson in course order, with its text in `language`."""
    return [_load_lesson(file, language) for file in sorted(LESSONS_DIRECTORY.glob("*.json"))]


def _load_lesson(file: Path, language: Language) -> Lesson:
    data = json.loads(file.read_bytes())
    view = data.get("view", {})
    changes = [
        Change(
            change["label"][language],
            _apply_overrides(data["step"], change.get("set", {})),
            _apply_overrides(view, change.get("view", {})),
            change["text"][language],
        )
        for change in data.get("changes", [])
    ]
    name = file.stem.partition("-")[2]
    return Lesson(
        name, data["topic"][language], data["title"][language], data["text"][language], data["step"], view, changes
    )


def _apply_overrides(original: Json, overrides: Json) -> Json:
    """Return a copy of `original` with a value set at each path, such as `layers/0/units`. None removes the field."""
    changed = deepcopy(original)
    for path, value in overrides.items():
        keys = tuple(int(key) if key.isdigit() else key for key in path.split("/"))
        if value is None:
            del get_at_path(changed, keys[:-1])[keys[-1]]
        else:
            set_at_path(changed, keys, value)
    return changed
