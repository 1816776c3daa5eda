"""Chromium on the console.

    python .ci/browsers.py docs/console.png     takes the README's picture again

It finds `chromium` and `chromedriver` on PATH, so Selenium downloads nothing.
"""

import json
import os
import shutil
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

from selenium import webdriver
from selenium.common.exceptions import (
    JavascriptException,
    StaleElementReferenceException,
    TimeoutException,
)
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server"""
_ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
_WHILE_REDRAWN = StaleElementReferenceException, JavascriptException
_SHOWN = """
    const [selector, text] = arguments;
    return [...document.querySelectorAll(selector)].filter((each) =>
        each.checkVisibility() && (text === null || each.textContent.includes(text)));
"""


@contextmanager
def chromium():
    browser, driver = map(shutil.which, ("chromium", "chromedriver"))
    assert browser, "install chromium"
    assert driver, "install chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*_FLAGS.split(), _ONLY_LOOPBACK, *["--no-sandbox"] * as_root]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


class Console:
    """A tab on the console. Whatever looks for something waits until it is shown."""

    def __init__(self, driver, url):
        self.driver, self.url = driver, url.rstrip("/")
        driver.get("about:blank")
        self._logs()
        self.look("light", 1280, 800)
        driver.get(self.url)

    def look(self, theme, width, height, scale=1):
        features = [{"name": "prefers-color-scheme", "value": theme}]
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def until(self, condition, what=""):
        wait = WebDriverWait(self.driver, 30, 0.02, _WHILE_REDRAWN)
        try:
            return wait.until(lambda _: condition())
        except TimeoutException:
            page = self.script("return document.body.innerText")
            raise AssertionError(f"never saw {what} in:\n{page}\n{self.faults()}") from None

    def script(self, text, *arguments):
        return self.driver.execute_script(text, *arguments)

    def all(self, selector, text=None):
        return self.script(_SHOWN, selector, text)

    def find(self, selector, text=None):
        return self.until(lambda: self.all(selector, text), (selector, text))[0]

    def click(self, selector, text=None):
        self.until(lambda: self.find(selector, text).click() or True)

    def choose(self, label, option):
        Select(
            self.find(".field", label).find_element("tag name", "select")
        ).select_by_visible_text(option)

    def press(self, *keys, holding=()):
        actions = ActionChains(self.driver, duration=0)
        for key in holding:
            actions.key_down(key)
        actions.send_keys(*keys)
        for key in holding:
            actions.key_up(key)
        actions.perform()

    def type(self, text):
        self.driver.execute_cdp_cmd("Input.insertText", {"text": text})

    def settle(self):
        self.until(lambda: self.script("return !document.querySelector('[aria-busy=true]')"))

    def log_in(self, user, password):
        for name, text in ("user", user), ("password", password):
            self.script("arguments[0].select()", self.find(f"input[name={name}]"))
            self.type(text)
        self.press(Keys.ENTER)

    def visit(self, link, title=None):
        self.click(".sidebar a", link)
        self.find("main[aria-busy=false] h1", title or link)

    def start(self, text, *, explain=False):
        self.script("arguments[0].focus(); arguments[0].select()", self.find("textarea"))
        self.type(text)
        self.press(Keys.ENTER, holding=[Keys.CONTROL, *[Keys.SHIFT] * explain])

    def run(self, text, **options):
        self.start(text, **options)
        self.settle()

    def rows(self, within="main"):
        """The text of each cell, the headings first."""
        cells = "[...arguments[0].rows].map((row) => [...row.cells].map((c) => c.textContent))"
        return self.script(f"return {cells}", self.find(f"{within} table"))

    def faults(self):
        """Since this was last asked: what the page logged, and where else it sent a request."""
        logged, events = self._logs()
        asked = [
            each["params"]["request"]["url"]
            for each in events
            if each["method"] == "Network.requestWillBeSent"
        ]
        own = urlsplit(self.url).netloc
        outside = [url for url in asked if urlsplit(url).netloc not in ("", own)]
        return [each["message"] for each in logged] + outside

    def _logs(self):
        events = (json.loads(each["message"]) for each in self.driver.get_log("performance"))
        return self.driver.get_log("browser"), [each["message"] for each in events]


def check_console(url):
    """That the console of a database without users shows a query's result, and logs no fault."""
    with chromium() as driver:
        console = Console(driver, url)
        console.run("SELECT 6 * 7 AS answer")
        assert console.rows() == [["answer"], ["42"]]
        assert console.faults() == []


def photograph(path):
    import facetdb
    from facetdb.cli import demo

    with facetdb.open(":memory:") as db, chromium() as driver:
        db.run(demo.build)
        console = Console(driver, db.serve(http_port=0).http_url)
        console.look("light", 1200, 732, 1.5)
        driver.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
        for _ in range(2):  # The first run builds the mirror.
            console.run(_PICTURED)
        console.click("[role=tab]", "Chart")
        console.script("document.activeElement.blur()")
        driver.save_screenshot(path)


_PICTURED = """SELECT c.country, count(*) AS orders, sum(o.total) AS revenue
FROM orders o                               -- documents
JOIN graph.Customer c ON c.id = o.customer  -- the graph
JOIN accounts a ON a.id = c.id              -- a table
WHERE a.balance > 100
GROUP BY c.country ORDER BY revenue DESC"""

if __name__ == "__main__":
    photograph(sys.argv[1])
