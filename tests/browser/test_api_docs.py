from playwright.sync_api import expect


def test_docs_runs_an_example_under_the_policy_with_nothing_from_other_hosts(app, server):
    page, urls = app.page, []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(f"{server}/docs")
    page.locator('[data-path="/api/step"]').click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"loss_after"', timeout=30_000)
    assert all(url.startswith((server, "data:", "blob:")) for url in urls)
