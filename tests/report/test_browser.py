import shutil
from dataclasses import replace

import pytest

from daskcluster.profiles.topics import Topics
from daskcluster.profiles.traits import Contrast
from daskcluster.report.page import render

pytestmark = pytest.mark.servers

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH; source .ci/setup/chromium.sh"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a result's page, and afterwards checks that it logged no error and asked for nothing."""
    path, problems, requests = tmp_path / "report.html", [], []
    page = browser.new_page(offline=True)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: requests.append(request.url))

    def open_report(result, width=1280):
        page.set_viewport_size({"width": width, "height": 800})
        path.write_text(render(result), encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert problems == []
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [path.as_uri()]


@pytest.mark.parametrize(("n_features", "n_clusters"), [(1, 1), (2, 3), (800, 300)])
def test_every_chart_is_drawn_and_fits_a_phone(open_report, make_result, n_features, n_clusters):
    page = open_report(make_result(1500, n_features, n_clusters))
    assert page.locator(".chart").count() >= 7
    assert page.locator(".chart:not(:has(.trace, .hm))").count() == 0
    page.set_viewport_size({"width": 400, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 400")


@pytest.mark.parametrize("text", ["<script>a()</script>", "<b>x</b><br>&amp;", "$a^2$ %{x} =1+1 é"])
def test_users_text_stays_text(open_report, make_result, text):
    page = open_report(make_result(text=text, names=[text + "1", text + "2"]))
    assert page.locator("h1").text_content() == text
    assert page.locator("#typical td").nth(3).text_content() == text
    assert page.locator("#picture .xtitle").text_content() == text + "1"
    assert page.locator("#errors .legendtext").text_content() == text
    assert sorted(page.locator("#means .ytick text").all_text_contents()) == [text + "1", text + "2"]
    page.locator("#means .nsewdrag").hover(force=True, position={"x": 20, "y": 10})
    assert text in page.locator("#means .hovertext").text_content()


def test_terms_and_documents_stay_text_and_fit_a_phone(open_report, make_result):
    result, document = make_result(), "<img src=x> &amp; " + "long" * 40
    topics = Topics("plain", [["<b>", "שלום"]] * 3, [[document]] * 3)
    page = open_report(replace(result, contrast=Contrast.of(result.digest, result.space, topics)), 400)
    assert page.locator(".terms").all_text_contents() == ["<b>, שלום"] * 3
    assert page.locator(".document").all_text_contents() == [document] * 3
    page.wait_for_function("() => document.documentElement.scrollWidth <= 400")


def test_a_chart_can_be_saved_as_an_image(open_report, make_result):
    page = open_report(make_result())
    with page.expect_download() as download:
        page.locator("#means .modebar-btn").first.click(force=True)
    assert download.value.path().read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("width", [400, 1280])
def test_no_toolbar_covers_a_label(open_report, make_result, width):
    page = open_report(make_result(), width)
    covered = page.evaluate(
        """() => [...document.querySelectorAll(".chart")].flatMap(chart => {
            const bar = chart.querySelector(".modebar").getBoundingClientRect();
            return [...chart.querySelectorAll("svg text")].filter(text => {
                const box = text.getBoundingClientRect();
                return box.right > bar.left && box.left < bar.right && box.top < bar.bottom;
            }).map(text => text.textContent);
        })"""
    )
    assert covered == []
