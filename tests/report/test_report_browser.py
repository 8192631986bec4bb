"""The page in headless Chromium, opened from a file."""

import json
import shutil

import pytest
from report_runs import add_cliffs, add_profiles, ladder
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from bytelab_analysis.report import render_report


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    render_report([add_cliffs(add_profiles(ladder(folder / "run")))], folder / "out")
    return (folder / "out/index.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for argument in ("--headless=new", "--no-sandbox", "--disable-dev-shm-usage"):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def show(browser, page, width=1200, scheme="light"):
    screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    browser.get("about:blank")
    browser.get_log("performance")
    browser.get(page)


def test_a_flamegraph_zooms_and_searches_with_no_error_and_no_network(browser, page):
    show(browser, page)
    frame = browser.find_element(By.TAG_NAME, "iframe")
    browser.execute_script("arguments[0].scrollIntoView()", frame)
    browser.switch_to.frame(frame)
    wait = WebDriverWait(browser, 60)
    wait.until(lambda _: browser.execute_script("return !!window.unzoombtn"))
    lock = browser.find_element(By.XPATH, "//*[*[1][starts-with(., 'mutex_lock')]]")
    bar = lock.find_element(By.TAG_NAME, "rect")
    before = bar.rect["width"]
    lock.click()
    wait.until(lambda _: bar.rect["width"] > 3 * before)
    browser.find_element(By.ID, "unzoom").click()
    wait.until(lambda _: bar.rect["width"] < 2 * before)

    browser.execute_script("window.prompt = () => 'mutex'")
    browser.find_element(By.ID, "search").click()
    wait.until(lambda _: browser.find_element(By.ID, "matched").text)
    assert browser.find_element(By.ID, "matched").text == "Matched: 30.0%"

    browser.switch_to.default_content()
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    sent = [e for e in events if e["method"] == "Network.requestWillBeSent"]
    urls = [event["params"]["request"]["url"] for event in sent]
    assert page in urls
    assert [url for url in urls if not url.startswith(("file:", "data:"))] == []


def test_the_page_fits_a_phone_and_follows_dark_mode(browser, page):
    show(browser, page, width=360, scheme="dark")
    browser.execute_script("document.querySelectorAll('details').forEach(d => d.open = true)")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    paper = browser.execute_script("return getComputedStyle(document.body).backgroundColor")
    assert max(json.loads(f"[{paper[4:-1]}]")) < 64
