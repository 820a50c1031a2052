"""The page, driven in a real browser that has no network."""

import subprocess

import pytest
from harness import TESTING
from kineto import analyze, kernel, save, training

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
expect = playwright.expect
expect.set_options(timeout=30_000)

HOSTILE = "</script><b>"
COMPUTE_LANE_Y = 85
PIXELS_OF_COLOUR = """(name) => {
  const canvas = document.querySelector("canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const wanted = parseInt(themeColour(name).slice(1), 16);
  let count = 0;
  for (let i = 0; i < data.length; i += 4) {
    if ((data[i] << 16 | data[i + 1] << 8 | data[i + 2]) === wanted) count++;
  }
  return count;
}"""


def report(folder, *documents):
    files = [save(folder / f"rank{index}.json", each) for index, each in enumerate(documents)]
    analyze(*files, "--html", folder / "page.html")
    return folder / "page.html"


def test_shows_the_verdict_a_timeline_and_a_histogram(show, tmp_path):
    page = show(report(tmp_path, training()))
    expect(page.locator("#verdict p").first).to_contain_text("GPU-hours a day")
    compute = page.evaluate(PIXELS_OF_COLOUR, "compute")
    host = page.evaluate(PIXELS_OF_COLOUR, "host-bubble")
    assert compute / host == pytest.approx(24 / 6, rel=0.2)
    page.locator("#histogram rect").last.hover()
    expect(page.locator("#tip")).to_contain_text("24 ms, 80% of bubble time")


def test_a_kernel_named_like_markup_stays_text(show, tmp_path):
    page = show(report(tmp_path, training(name=HOSTILE)))
    page.locator("canvas").hover(position={"x": 130, "y": COMPUTE_LANE_Y})
    expect(page.locator("#tip")).to_contain_text(HOSTILE)
    assert page.locator("b").count() == 0


def test_every_text_of_a_page_stays_text(show, tmp_path):
    text = '</title></script><b>&amp;<img src=x onerror="alert(1)"><!--<script>\'\\'
    subprocess.run([TESTING / "hostile_page", tmp_path / "page.html", text], check=True)
    page = show(tmp_path / "page.html")
    assert page.title() == text
    for part in ("h1", "#verdict p", "option", ".chart h2", ".chart .legend span", "td", "li"):
        assert page.locator(part).first.text_content() == text, part
    assert page.locator(".point").count() == 5
    page.locator(".point").nth(1).hover()
    expect(page.locator("#tip")).to_contain_text(f"{text}: 0.8%")
    assert page.locator("b, img").count() == 0


def test_the_timeline_zooms_searches_and_changes_rank(show, tmp_path):
    page = show(report(tmp_path, training(), training(steps=2)))
    shown = page.locator("output")
    expect(shown).to_have_text("Showing 54 ms of 54 ms.")
    page.get_by_role("button", name="Longest bubble").click()
    expect(shown).to_have_text("Showing 12 ms of 54 ms.")
    page.locator("canvas").hover()
    page.mouse.wheel(0, 4000)
    expect(shown).to_have_text("Showing 54 ms of 54 ms.")
    page.locator("select").select_option(index=1)
    expect(shown).to_have_text("Showing 26 ms of 26 ms.")
    page.get_by_role("searchbox").fill("ADAM")
    page.keyboard.press("Enter")
    expect(shown).to_have_text("Showing 4 ms of 26 ms.")
    assert page.evaluate(PIXELS_OF_COLOUR, "communication") == 0


def test_a_huge_timeline_is_cut_and_says_so(show, tmp_path):
    page = show(report(tmp_path, [kernel("tiny", 10 * index, 5) for index in range(130_000)]))
    expect(page.locator("output")).to_contain_text("of 1.25 s. The rest is too much for a page")
    assert page.evaluate(PIXELS_OF_COLOUR, "compute") > 0
