import pytest

from support.browser import App, launch_chromium


@pytest.fixture(scope="session")
def browser():
    with launch_chromium() as launched:
        yield launched


@pytest.fixture
def new_app(browser, server):
    """Return a factory of tabs, which takes App's options. The test fails if any of them logs an error."""
    apps = []

    def create_app(address=server, **options):
        apps.append(App(browser, address, **options))
        return apps[-1]

    yield create_app
    for app in apps:
        app.context.close()
    assert [error for app in apps for error in app.errors] == []


@pytest.fixture
def app(new_app):
    return new_app()
