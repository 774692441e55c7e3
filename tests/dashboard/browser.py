"""Chromium, and a tab that keeps a list of what should never happen in it."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.databases import missing

# Without these, Chromium calls its maker at every start.
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
WAIT_MS = 120_000


@contextmanager
def chromium():
    names = [os.environ.get("ELMAN_TEST_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"]
    path = next(filter(None, (shutil.which(name) for name in names if name)), None)
    if not path:
        missing("No Chromium on PATH or at ELMAN_TEST_CHROMIUM.")
    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*FLAGS, "--disable-gpu", "--no-first-run"])
        try:
            yield browser
        finally:
            browser.close()


class Tab:
    """`errors` has console errors and uncaught exceptions, and `requested` every URL."""

    def __init__(self, browser, url, **options):
        self.url = url
        self.errors, self.requested = [], []
        self.context = browser.new_context(**{"reduced_motion": "reduce"} | options)
        self.context.set_default_timeout(WAIT_MS)
        self.context.on("request", lambda request: self.requested.append(request.url))
        self.page = self.context.new_page()
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(error.stack or str(error)))

    def open(self, address=""):
        self.page.goto(f"{self.url}/#/{address}")
        return self.page

    def settle(self):
        """Wait until nothing is loading, and every chart is drawn."""
        expect(self.page.locator("main .page")).to_be_visible()
        expect(self.page.locator("[aria-busy], elman-chart:not(:has(canvas))")).to_have_count(0)

    def refused(self, status):
        """Chromium itself logs each reply of 400 or more. Take one that the test has asked for off the list."""
        self.errors.remove(next(error for error in self.errors if f"responded with a status of {status}" in error))

    @property
    def foreign(self):
        return [url for url in self.requested if not url.removeprefix("blob:").startswith((f"{self.url}/", "data:"))]
