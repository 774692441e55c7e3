from contextlib import ExitStack

import pytest

from tests.dashboard.browser import Tab, chromium


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop while it is open, so it is closed before other modules' tests."""
    with chromium() as opened:
        yield opened


@pytest.fixture
def open_tab(browser):
    """Open tabs on a server. The test fails if one logs an error or calls another host."""
    tabs = []
    with ExitStack() as stack:

        def on(server, **options):
            tabs.append(Tab(browser, server.url, **options))
            stack.callback(tabs[-1].context.close)
            return tabs[-1]

        yield on
        assert [(tab.errors, tab.foreign) for tab in tabs] == [([], [])] * len(tabs)


@pytest.fixture
def tab(open_tab, servers):
    return open_tab(servers("sqlite"))
