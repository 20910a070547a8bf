"""A real browser with no network, in which a script error fails the test."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def opened(path, **options):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        flags = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser, errors = playwright.chromium.launch(executable_path=chromium, args=flags), []
        page = browser.new_page(offline=True, **options)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path.as_uri())
        yield page
        browser.close()
    assert not errors


def fits_its_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
