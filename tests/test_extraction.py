from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, Field, create_model

from situ_agent.errors import InputError, NotFound
from situ_agent.extraction import extract
from situ_agent.results import Result


def page(**answers):
    """An `ask` for a page that shows these fields. An answer that ends in "?" is unsure."""

    async def ask(question, options, plan):
        ask.questions.append(question)
        answer = options[0] if options else answers.get(plan.targets[0].replace(" ", "_"))
        status = "not_found" if answer is None else "unsure" if answer.endswith("?") else "answered"
        fields = {"uncertainty": 0, "confidence": 1, "path": "read", "image_size": (1, 1)}
        return Result(answer=answer or "a guess", status=status, reason=status, **fields)

    ask.questions = []
    return ask


class Party(BaseModel):
    name: str


class Currency(Enum):
    EUR = "EUR"
    USD = "USD"


class Invoice(BaseModel):
    number: str = Field(alias="No", description="As printed at the top")
    due: date = Field(description="When must it be paid?")
    total: Decimal
    currency: Currency
    state: Literal["paid", "open"]
    vendor: Party
    buyer: Party | None
    phone: str | None
    tax: float | None = None


async def test_fields_get_their_types_and_what_is_not_shown_is_none():
    ask = page(
        number="007",
        due="14 Dec 2026",
        total="1,411.82",
        currency="eur",
        state="Settled",
        vendor_name="Acme",
        tax="9?",
    )
    found = await extract(ask, Invoice)
    assert found.data.model_dump() == {
        "number": "007",
        "due": date(2026, 12, 14),
        "total": Decimal("1411.82"),
        "currency": Currency.EUR,
        "state": "paid",
        "vendor": {"name": "Acme"},
        "buyer": None,
        "phone": None,
        "tax": None,
    }
    assert (found.fields["vendor.name"].answer, found.fields["tax"].status) == ("Acme", "unsure")
    assert {"What is the number (As printed at the top)?", "When must it be paid?"} < set(ask.questions)


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (float, "€ 1.411,82", 1411.82),
        (float, "1 411,82 EUR", 1411.82),
        (float, "Rs. 1,23,456.50", 123456.5),
        (float, "(12.50)", -12.5),
        (float, "-$3.20", -3.2),
        (float, "0.125", 0.125),
        (float, "8.52 kg", 8.52),
        (float, "538.83.", 538.83),
        (int, "1,780", 1780),
        (float, "1,780", None),
        (int, "2.5", None),
        (float, "2.77T", None),
        (float, "19% 225.42", None),
        (int, "C-55201", None),
        (float, "14.11.2026", None),
        (date, "2026-03-04", date(2026, 3, 4)),
        (date, "03.04.2026", date(2026, 4, 3)),
        (date, "14. Dezember 2026", date(2026, 12, 14)),
        (date, "March 4, 2026", date(2026, 3, 4)),
        (date, "12/14/2026", date(2026, 12, 14)),
        (date, "03/04/2026", None),
        (date, "Dec 2026", None),
        (date, "30 days", None),
    ],
)
async def test_a_value_with_one_meaning_is_read_and_no_other(kind, text, value):
    found = await extract(page(x=text), create_model("One", x=(kind | None, ...)))
    assert found.data.x == value
    assert found.fields["x"].status == ("unsure" if value is None else "answered")


async def test_other_fields_show_the_pages_conventions():
    model = create_model("Four", a=(date, ...), b=(date, ...), c=(float, ...), d=(float, ...))
    found = await extract(page(a="03/04/2026", b="25/04/2026", c="1.200", d="7,50"), model)
    assert (found.data.a, found.data.c) == (date(2026, 4, 3), 1200)


async def test_every_required_field_without_a_value_is_named():
    model = create_model("Three", total=(float, Field(gt=0)), day=(date, ...), name=(str, ...))
    with pytest.raises(NotFound, match=r"total \(.*greater than 0.*day \(.*may mean.*name \(not_found"):
        await extract(page(total="-1.5", day="03/04/2026"), model)


@pytest.mark.parametrize("kind", [list[Party], list[str] | None, dict[str, str], int | date])
async def test_a_field_that_cannot_be_filled_is_refused_by_name_before_any_question(kind):
    ask = page()
    with pytest.raises(InputError, match="field rows"):
        await extract(ask, create_model("Rows", total=(float, ...), rows=(kind, ...)))
    assert not ask.questions
