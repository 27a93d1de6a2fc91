import shutil

import pytest
from click.testing import CliRunner

from umlrl.cli import main

OFFLINE_OPTIONS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(
            executable_path=program, args=["--disable-gpu", *OFFLINE_OPTIONS]
        )
        yield launched
        launched.close()


@pytest.fixture
def open_offline(browser):
    """Open a page offline, and assert that it makes no request and logs no error."""
    context, errors = browser.new_context(offline=True), []

    def open_page(path):
        page = context.new_page()
        page.on(
            "request", lambda message: message.url == path.as_uri() or errors.append(message.url)
        )
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda message: errors.append(str(message)))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert not errors


@pytest.fixture(scope="session")
def report():
    """Run the `report` command with a small budget, and return its result."""

    def run(model, output, *options):
        arguments = ["report", model, "-o", output, "--seeds", "2", "-j", "1", *options]
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return run
