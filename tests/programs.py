"""Programs that pip does not install. Their tests are skipped without them, except in CI."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


def require(found, remedy):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(remedy)


@contextmanager
def chromium():
    path = os.environ.get("BANDGATE_CHROMIUM") or shutil.which("chromium")
    require(path, "Chromium was not found. Put `chromium` on PATH, or set BANDGATE_CHROMIUM.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
