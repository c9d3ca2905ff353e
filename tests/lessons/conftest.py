import pytest

from nablascope.app.service.lessons import load_lessons
from support.lessons import LessonCase


@pytest.fixture
def cases(request):
    """The lesson that the test is named after, then each of its changes. Every quoted number must be checked."""
    name = request.node.name.removeprefix("test_").replace("_", "-")
    (lesson,) = (lesson for lesson in load_lessons("en") if lesson.id == name)
    lesson_cases = [LessonCase(source) for source in (lesson, *lesson.changes)]
    yield lesson_cases
    assert [case.text for case in lesson_cases if case.unchecked_numbers] == []
