import shutil

import pytest
from playwright.sync_api import sync_playwright

BROWSERS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    program = next(filter(None, map(shutil.which, BROWSERS[request.param])), None)
    if not program:
        pytest.skip(f"there is no {request.param} on PATH")
    # This channel drives a stock Firefox through WebDriver BiDi. The preference is dark mode.
    firefox = {"channel": "moz-firefox", "firefox_user_prefs": {"layout.css.prefers-color-scheme.content-override": 0}}
    options = firefox if request.param == "firefox" else {}
    with sync_playwright() as playwright:
        yield getattr(playwright, request.param).launch(executable_path=program, **options)
