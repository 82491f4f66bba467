"""Headless Chromium, which reaches no other machine."""

import contextlib
import shutil

import pytest
from support import missing

webdriver = pytest.importorskip("selenium.webdriver", reason="Selenium isn't installed")


@contextlib.contextmanager
def chromium():
    if missing("chromedriver"):
        pytest.skip(missing("chromedriver"))
    options = webdriver.ChromeOptions()
    for option in ("headless=new", "no-sandbox", "disable-gpu", "disable-dev-shm-usage", "window-size=1300,1600"):
        options.add_argument(f"--{option}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
    with webdriver.Chrome(service=service, options=options) as made:
        yield made
