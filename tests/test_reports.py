import html
import re

import pytest

from situ_agent import Box, Result
from situ_agent.imaging import Photo
from situ_agent.results import Candidate, Plan
from tests.support.eyes import COLOURS
from tests.support.pdfs import marker_page, pdf
from tests.support.pictures import OPTIONS, QUESTION, marked

GREEN_OUTLINE = "#19f5a8"


def text(page):
    return " ".join(html.unescape(re.sub(r"<style>.*</style>|<[^>]+>", " ", page, flags=re.S)).split())


def result_of(*photos, **fields):
    """As if read back from a message: the first photo answered, and no candidate has samples."""
    candidates = [
        Candidate(
            path="zoom", status="answered", answer=f"reply {n}", uncertainty=0.1, rank=n, view=photo.view
        )
        for n, photo in enumerate(photos, 1)
    ]
    known = {"answer": "blue", "uncertainty": 0.1, "confidence": 0.9, "path": "zoom"}
    return Result(**known, image_size=photos[0].size if photos else (0, 0), candidates=candidates, **fields)


def test_the_report_names_the_model_the_preset_the_plan_and_the_page():
    plan = Plan(question="When is the <b>invoice</b> due?", targets=["due date"])
    result = result_of(Photo.open(marked()), model="Qwen/7B", preset="fast", plan=plan, page=3)
    shown = text(result.about(marked(), "And when?").to_html())
    for fact in ("Model Qwen/7B", "Preset fast", plan.question, "Looked for due date", "Page 3", "reply 1"):
        assert fact in shown


@pytest.mark.parametrize("status", ["answered", "unsure", "not_found"])
def test_only_an_answered_result_is_green(status):
    result = result_of(Photo.open(marked()), status=status, reason="Too blurred.", evidence=[Box(1, 1, 9, 9)])
    page, notebook = result.about(marked(), QUESTION).to_html(), result._repr_html_()
    assert f'<main class="{status}">' in page and f"{status.replace('_', ' ')} Too blurred." in text(page)
    assert (GREEN_OUTLINE in page) == (GREEN_OUTLINE in notebook) == (status == "answered")
    assert ("Too blurred." in notebook) == (status != "answered")


def test_every_picture_can_be_enlarged_without_a_script(make):
    page = make().ask(marked(), QUESTION, OPTIONS).to_html()
    assert page.count('<label class="zoom"><input type="checkbox"') == page.count("<img") > 2
    assert "<script" not in page and "default-src 'none'" in page


def test_a_stored_result_says_that_it_needs_the_image_until_it_has_the_right_one():
    result = result_of(Photo.open(marked()))
    pages = [result.to_html(), *(result.about(marked(c), QUESTION).to_html() for c in ("red", "blue"))]
    assert [page.count("<img") for page in pages] == [0, 0, 2]
    assert ["need the image" in page for page in pages] == [True, True, False]


def test_views_of_another_image_are_left_out():
    result = result_of(Photo.open(marked()), Photo.open(marked("red")))
    page = result.about(marked(), QUESTION).to_html()
    assert page.count("<img") == 2 and "reply 2" in page


def test_views_of_every_page_are_drawn_from_the_pdf_alone():
    file = pdf(*(marker_page(COLOURS[colour]) for colour in ("red", "blue", "green")))
    page = result_of(Photo.open(file, 3), Photo.open(file, 2), page=3).about(file, QUESTION).to_html()
    assert len(set(re.findall('src="([^"]+)"', page))) == 3 and "page 2" in text(page)


def test_a_file_that_has_gone_leaves_a_report_without_pictures(tmp_path):
    (file := tmp_path / "gone.jpg").write_bytes(marked() + b"in no cache")
    result = result_of(Photo.open(file)).about(file, QUESTION)
    file.unlink()
    assert "need the image. Cannot read" in text(result.to_html())


def test_a_chat_turn_has_no_ranking_and_asks_for_no_image():
    result = result_of(plan=Plan(kind="chat", question="Thanks!"))
    shown = text(result.to_html())
    assert "asked nothing about an image" in shown and "Thanks!" in text(result._repr_html_())
    assert not any(word in shown for word in ("Ranking", "Confidence", "need the image"))
