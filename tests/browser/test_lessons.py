from nablascope.app.service.lessons import load_lessons

PLOT_SELECTOR = ".view:not([hidden]) .js-plotly-plot .main-svg"


def test_every_lesson_and_every_change_opens(app):
    """Uses one tab and the Next button, so that state left by one lesson is tested in the next."""
    page, course = app.page, load_lessons("en")
    card = page.locator("#lesson")

    def assert_displayed(case):
        app.wait_for_status()
        page.wait_for_selector(f'.view[data-view="{case.view.get("name", "step")}"]:not([hidden])')
        page.wait_for_selector(PLOT_SELECTOR, state="attached")
        if "cell" in case.view and "name" not in case.view:
            page.wait_for_selector(f'#inspector[data-cell="{case.view["cell"]}"]', state="attached")
        assert app.step["layers"] == case.step["layers"]
        assert app.errors == [], case.text

    app.open()
    for lesson in course:
        assert_displayed(lesson)
        assert lesson.text[0] in card.inner_text()
        for change in lesson.changes:
            card.get_by_role("button", name=change.label, exact=True).dispatch_event("click")
            assert_displayed(change)
            assert card.locator(".outcome").inner_text() == change.text
        if lesson is not course[-1]:
            card.get_by_role("button", name="Next", exact=True).dispatch_event("click")
    assert card.get_by_role("button", name="Next", exact=True).is_disabled()


def test_a_lesson_on_training_starts_training_once(app):
    app.open(lesson="xor")
    app.get_button("Keep training").wait_for()
    assert app.step["step_index"] == 100
    assert "100%" in app.page.locator(".train-readout").inner_text()
    assert not app.view["train"].get("start")
