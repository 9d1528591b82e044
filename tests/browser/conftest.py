"""One server and one browser for all browser tests, and one page for most of them."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.lab import find_chromium, start_lab


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.browser)
            item.add_marker(pytest.mark.xdist_group("browser"))


# Playwright runs an event loop, which must be gone before the other tests.
@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    if not find_chromium():
        is_required = os.environ.get("NBDEBUG_REQUIRE_BROWSER") == "1"
        (pytest.fail if is_required else pytest.skip)("The browser tests need chromium on PATH.")
    expect.set_options(timeout=60_000)
    with start_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="package")
def shared_notebook(lab):
    with lab.open() as notebook:
        notebook.run("%load_ext nbdebug\nimport nbdebug\nimport numpy as np")
        yield notebook


@pytest.fixture
def notebook(shared_notebook):
    """An empty notebook with nbdebug loaded. A console error or outside request fails the test."""
    shared_notebook.clear()
    shared_notebook.problems.clear()
    yield shared_notebook
    assert shared_notebook.problems == []
