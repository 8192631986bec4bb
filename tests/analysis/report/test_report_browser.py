"""The pages in headless Chromium or Chrome, opened from a file if the browser can see it."""

import json
import shutil
import subprocess
import threading
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlparse
from urllib.request import urlopen

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from bytelab.cli import cli
from bytelab_analysis.report import render_report
from environment_runs import in_environments
from nightly import nightly_runs
from report_runs import (
    SPEEDS,
    add_cliffs,
    add_profiles,
    bisected,
    counted_run,
    ladder,
    passed_gate,
    roundtrips,
    transports,
    with_claims,
)

# Everything that reaches beyond the screen, its table, its table's cell or its picture.
CLIPPED = """
const found = [], screen = document.documentElement.clientWidth;
const beyond = (a, b) => a.left < b.left - 1 || a.right > b.right + 1;
for (const element of document.querySelectorAll("body *:not(svg *), svg text")) {
  const box = element.getBoundingClientRect(), picture = element.ownerSVGElement;
  if (!box.width) continue;
  const frame = (picture ?? element.parentElement.closest(".table"))?.getBoundingClientRect();
  const cut = picture ? box.top < frame.top - 2 || box.bottom > frame.bottom + 2
    : element.clientWidth && element.scrollWidth > element.clientWidth + 1;
  if (cut || beyond(box, frame ?? {left: 0, right: screen}))
    found.push(`${element.tagName} ${element.textContent.slice(0, 60)}`);
}
return found.concat(document.documentElement.scrollWidth > screen ? ["the page"] : []);
"""
UNFOLD = "document.querySelectorAll('details').forEach(fold => fold.open = true)"


def one_run(path):
    return with_claims(add_cliffs(add_profiles(ladder(path, cpu="AMD EPYC 7763 64-Core"))))


def other_run(path):
    return with_claims(ladder(path, {"write": 1, "lend": 1}, "Intel(R) Xeon(R) CPU @ 2.00GHz"))


RUNS = {
    "one run": [one_run],
    "two runs": [one_run, other_run],
    "a noisy run": [lambda path: ladder(path, dict.fromkeys(SPEEDS, 1), noise=0.5)],
    "many metrics": [roundtrips],
    "a gate": [passed_gate],
    "a bisection": [bisected],
    "transports": [transports],
    "a counted run": [counted_run],
    "environments": [in_environments],
}


class Pages(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/favicon.ico":  # a browser asks a server for one of its own accord
            self.send_response(204)
            self.end_headers()
        else:
            super().do_GET()


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    """The address of the tests' folder. A snap has a /tmp of its own, so it is served to one."""
    folder = tmp_path_factory.getbasetemp()
    (folder / "probe.html").write_text("<title>seen</title>")
    browser.get(f"{folder.as_uri()}/probe.html")
    if browser.title == "seen":
        yield folder.as_uri()
        return
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Pages, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def page(site, tmp_path_factory):
    """Gives the address of a page, which it renders when first asked."""

    @cache
    def render(name):
        folder = tmp_path_factory.mktemp("page")
        if name == "a history":
            nights = map(str, nightly_runs(folder / "nights"))
            cli.main(["history", *nights, "--out", str(folder)], standalone_mode=False)
        else:
            render_report([make(folder / f"run-{n}") for n, make in enumerate(RUNS[name])], folder)
        return f"{site}/{folder.name}/index.html"

    return render


@pytest.fixture(scope="module")
def browser():
    """The driver finds its own browser: a snap's may start no other."""
    driver = shutil.which("chromedriver")
    if not driver or subprocess.run([driver, "--version"], capture_output=True).returncode:
        pytest.skip("needs chromedriver, with Chromium or Chrome")
    options = webdriver.ChromeOptions()
    for argument in ("--headless=new", "--no-sandbox", "--disable-dev-shm-usage"):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def resize(browser, width, scheme="light"):
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


def show(browser, address, width=1280):
    resize(browser, width)
    browser.get("about:blank")
    browser.get_log("performance")
    browser.get(address)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*RUNS, "a history"])
def test_a_page_fits_every_screen_with_no_dead_link_error_or_network(browser, site, page, name):
    show(browser, page(name))
    browser.execute_script(UNFOLD)
    for width in (390, 1280):
        for scheme in ("light", "dark"):
            resize(browser, width, scheme)
            assert browser.execute_script(CLIPPED) == [], (width, scheme)
            paper = browser.execute_script("return getComputedStyle(document.body).backgroundColor")
            assert (max(json.loads(f"[{paper[4:-1]}]")) < 64) == (scheme == "dark")

    anchors = browser.execute_script("return [...document.querySelectorAll('[id]')].map(e => e.id)")
    for link in map(
        urlparse, browser.execute_script("return [...document.links].map(a => a.href)")
    ):
        assert link.geturl().startswith(site)
        with urlopen(link.geturl()):
            assert link.fragment in ("", *anchors)
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    sent = [e for e in events if e["method"] == "Network.requestWillBeSent"]
    urls = [event["params"]["request"]["url"] for event in sent]
    assert page(name) in urls
    assert [url for url in urls if not url.startswith((site, "data:"))] == []


def test_the_check_for_clipped_text_finds_a_table_that_is_too_wide(browser, page):
    show(browser, page("one run"), 390)
    browser.execute_script("document.querySelector('table').style.width = '500px'")
    assert any(found.startswith("TABLE") for found in browser.execute_script(CLIPPED))


def test_the_first_screen_has_the_machine_the_trust_and_the_findings(browser, page):
    show(browser, page("one run"))
    assert "AMD EPYC" in browser.find_element(By.TAG_NAME, "header").text
    for selector in ("#trust", ".headlines"):
        box = browser.find_element(By.CSS_SELECTOR, selector).rect
        assert box["y"] + box["height"] < 800


def test_a_command_can_be_copied_and_never_breaks_inside_a_flag(browser, page):
    show(browser, page("many metrics"), 390)
    browser.execute_script(UNFOLD)
    heights = "return [...document.querySelectorAll('.command span')].map(s => s.offsetHeight)"
    assert len(set(browser.execute_script(heights))) == 1
    browser.execute_script("navigator.clipboard.writeText = async text => { window.copied = text }")
    browser.find_element(By.CSS_SELECTOR, ".command button").click()
    assert browser.execute_script("return window.copied").startswith("bounce --via pipe --size 64 ")


def test_no_line_of_a_sentence_breaks_inside_a_flag(browser, page):
    show(browser, page("a noisy run"))
    lines = (
        "return [...document.querySelectorAll('#trust .flag')].map(f => f.getClientRects().length)"
    )
    for width in range(300, 420, 8):
        resize(browser, width)
        assert browser.execute_script(lines) == [1]


def test_a_link_to_a_profile_unfolds_it(browser, page):
    show(browser, page("one run"))
    browser.find_element(By.LINK_TEXT, "profile of lend").click()
    frame = browser.find_element(By.CSS_SELECTOR, "#profile-ladder--lend iframe")
    WebDriverWait(browser, 60).until(lambda _: frame.is_displayed())


def test_a_flamegraphs_search_takes_any_text_and_follows_the_zoom(browser, page):
    def search(term):
        browser.execute_script("window.prompt = () => arguments[0]", term)
        browser.find_element(By.ID, "search").click()
        return browser.find_element(By.ID, "matched").text

    show(browser, page("one run"))
    frame = browser.find_element(By.TAG_NAME, "iframe")
    browser.execute_script("arguments[0].scrollIntoView()", frame)
    browser.switch_to.frame(frame)
    WebDriverWait(browser, 60).until(lambda _: browser.execute_script("return !!window.unzoombtn"))
    assert browser.find_element(By.ID, "search").value_of_css_property("opacity") == "1"
    assert search("alloc(") == "No match"
    browser.find_element(By.XPATH, "//*[*[1][starts-with(., 'pipe_write')]]").click()
    assert search("mutex") == "Matched: 33.3%"
    browser.find_element(By.ID, "unzoom").click()
    assert browser.find_element(By.ID, "matched").text == "Matched: 30.0%"
    browser.switch_to.default_content()
    assert browser.get_log("browser") == []
