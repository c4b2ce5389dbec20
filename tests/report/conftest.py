"""Opens reports in Chromium, from a file and with the network disabled."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from steelyard.report import write_report

# A busy machine must not fail these tests.
TIMEOUT_MS = 60_000


# Not for the session: Playwright keeps an event loop running, which other tests must not inherit.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("Chromium is not on the PATH")
    assert chromium, "CI needs Chromium on the PATH"
    flags = ["--disable-background-networking", "--enable-unsafe-swiftshader"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="module")
def shared_page(browser):
    """One page for a module, since its process is slow to start."""
    page = browser.new_page(offline=True)
    page.set_default_timeout(TIMEOUT_MS)
    expect.set_options(timeout=TIMEOUT_MS)
    errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on(
        "request", lambda request: request.is_navigation_request() or errors.append(request.url)
    )
    return page, errors


@pytest.fixture
def open_report(shared_page):
    """Opens a report, and afterwards fails the test on any error or request.

    If the same runs are open already, it only resets the controls.
    """
    page, errors = shared_page
    errors.clear()

    def open_page(*runs, width=1280):
        page.set_viewport_size({"width": width, "height": 900})
        path = runs[0].with_name(f"{'-'.join(run.name for run in runs)}.html")
        if page.url == path.as_uri():
            page.click("#reset")
        else:
            page.goto(write_report(runs, path).as_uri())
        return page

    yield open_page
    assert errors == []
