"""Drives the chat page in headless Chromium, and scripts the replies that it gets."""

import json
import os
import queue
import shutil
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

PATIENCE = 120  # seconds; only a broken page takes this long
SHOWN = "[...document.querySelectorAll(args[0])].filter((e) => e.checkVisibility())"
FLAGS = [
    "--headless",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",  # a mouse
]


def start_chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    driver = shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("chromium and chromedriver are not both installed")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    # Chromium does not start its sandbox as root, as in a container.
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    # With the driver's path given, Selenium looks for nothing and downloads nothing.
    browser = webdriver.Chrome(options, webdriver.ChromeService(driver))
    browser.set_script_timeout(PATIENCE)
    return browser


class Page:
    """Places are CSS selectors, and an action waits until its place is on screen."""

    def __init__(self, browser):
        self.browser = browser
        self.emulate()

    def command(self, name, **parameters):
        return self.browser.execute_cdp_cmd(name, parameters)

    def emulate(self, width=1200, height=800, phone=False, scheme="light", scale=1):
        self.command(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=scale, mobile=phone
        )
        if phone:
            self.command("Emulation.setTouchEmulationEnabled", enabled=True)
        self.command("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def force(self, rule, **fields):
        """From the next load on, the page's requests carry a grammar, so that random weights give a known reply."""
        source = f"""{{
            const send = fetch, fields = {json.dumps({"grammar": f"root ::= {rule}", **fields})};
            fetch = (url, {{ body, ...rest }}) =>
              send(url, {{ ...rest, body: body && JSON.stringify({{ ...JSON.parse(body), ...fields }}) }});
        }}"""
        self.command("Page.addScriptToEvaluateOnNewDocument", source=source)

    def open(self, url):
        self.browser.get(url)
        self.wait_for_server()

    def reload(self):
        self.browser.refresh()
        self.wait_for_server()

    def wait_for_server(self):
        self.until(lambda: self.text("#device-kind") != "Connecting")

    def run(self, body, *args):
        """Runs the body of an async function, which sees `args`."""
        return self.browser.execute_script(f"return (async (...args) => {{ {body} }})(...arguments)", *args)

    def until(self, condition):
        return WebDriverWait(self.browser, PATIENCE, 0.02, [StaleElementReferenceException]).until(
            lambda _: condition()
        )

    def shown(self, place):
        return self.run(f"return {SHOWN}", place)

    def find(self, place):
        """The last match."""
        return self.until(lambda: self.shown(place))[-1]

    def texts(self, place):
        return self.run(f"return {SHOWN}.map((e) => e.textContent)", place)

    def text(self, place):
        return "".join(self.texts(place)[-1:])

    def expect(self, place, text):
        self.until(lambda: any(text in each for each in self.texts(place)))

    def click(self, place):
        self.find(place).click()

    def press(self, label):
        self.click(f'button[aria-label="{label}"]')

    def type(self, *keys):
        self.browser.switch_to.active_element.send_keys(*keys)

    def focused(self):
        return self.browser.switch_to.active_element.accessible_name

    def tab_to(self, name):
        for _ in range(40):
            self.type(Keys.TAB)
            if self.focused() == name:
                return
        pytest.fail(f"the Tab key does not reach {name}")

    def send(self, text):
        self.find("#input").send_keys(text)
        self.click("#send:enabled")

    def wait_for_reply(self):
        self.find('.assistant:last-child[aria-busy="false"]')

    def chat(self, text):
        self.send(text)
        self.wait_for_reply()

    def messages(self):
        return self.texts(".bubble, .assistant > .markdown")

    def configure(self, **settings):
        self.press("Settings")
        for name, value in settings.items():
            field = self.find(f"#settings [name={name}]")
            if field.tag_name == "select":
                field.find_element(By.CSS_SELECTOR, f'[value="{value}"]').click()
            else:
                field.clear()
                field.send_keys(str(value))
        self.click("#settings .primary")

    def clipboard(self):
        self.expect("#announcer", "Copied")
        self.command("Browser.grantPermissions", permissions=["clipboardReadWrite"])
        return self.run("return navigator.clipboard.readText()")

    def faults(self):
        """Uncaught errors and breaches of the security policy. Failed requests are the page's to report."""
        return [entry["message"] for entry in self.browser.get_log("browser") if entry["source"] != "network"]


class Stage(ThreadingHTTPServer):
    """A proxy, under a prefix, for a real server. Chat replies are those that the test writes, a step at a time."""

    request_queue_size = 64  # the browser asks for all the files at once

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream = upstream
        self.url = f"http://127.0.0.1:{self.server_port}/ochre/"
        self.paths = []  # of every request
        self.chats = []  # the bodies of requests for replies
        self.answers = {}  # a status and a body, by path, to give in place of the server's
        self.events = queue.Queue()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def write(self, content=None, reasoning=None, finish=None, **timings):
        choice = {"delta": {"content": content, "reasoning_content": reasoning}, "finish_reason": finish}
        self.events.put(json.dumps({"choices": [choice], "timings": timings or None}, ensure_ascii=False))

    def reply(self, content=None, finish="stop", **parts):
        self.write(content, finish=finish, **parts)
        self.events.put("[DONE]")
        self.hang_up()

    def hang_up(self):
        self.events.put(None)

    def close(self):
        self.hang_up()
        self.shutdown()
        self.server_close()


class Relay(BaseHTTPRequestHandler):
    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            if name.lower().startswith(("content-type", "content-security", "x-", "referrer")):
                self.send_header(name, value)
        self.end_headers()

    def answer(self):
        stage = self.server
        stage.paths.append(self.path)
        path = self.path.removeprefix("/ochre")
        if self.command == "POST":
            stage.chats.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        with suppress(ConnectionError):
            if canned := stage.answers.get(path.partition("?")[0]):
                self.begin(canned[0], {"Content-Type": "application/json"})
                self.wfile.write(json.dumps(canned[1]).encode())
            elif self.command == "POST":
                self.begin(200, {"Content-Type": "text/event-stream"})
                for event in iter(stage.events.get, None):
                    self.wfile.write(f"data: {event}\n\n".encode())
            else:
                response = stage.upstream.get(path)
                self.begin(response.status_code, response.headers)
                self.wfile.write(response.content)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def chromium():
    browser = start_chromium()
    yield browser
    browser.quit()


@pytest.fixture
def page(chromium):
    """A test fails if the page meets an uncaught error, or its policy has to block anything."""
    blank = chromium.current_window_handle
    chromium.switch_to.new_window("tab")
    page = Page(chromium)
    yield page
    faults = page.faults()
    origin = page.run("return location.origin")
    chromium.get("about:blank")
    page.command("Storage.clearDataForOrigin", origin=origin, storageTypes="local_storage,indexeddb")
    page.command("Browser.resetPermissions")
    chromium.close()
    chromium.switch_to.window(blank)
    assert faults == []


@pytest.fixture(scope="module")
def page_server(serve, model):
    server = serve("-m", model, "-t", 1, "-ngl", 0, "-c", 512, "--alias", "tiny", "--temp", 0.25)
    yield server
    assert server.stop() == 0


@pytest.fixture
def stage(page_server, page):
    """The page is open, and talks to the stage."""
    stage = Stage(page_server)
    page.open(stage.url)
    yield stage
    stage.close()


@pytest.fixture
def elsewhere(page_server):
    """Another origin, which notes who comes."""
    stage = Stage(page_server)
    yield stage
    stage.close()
