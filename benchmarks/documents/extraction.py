"""How many fields of generated invoices `extract` gets right.

    python -m benchmarks.documents.extraction --invoices 8

A field that the invoice lacks is right if it is None.
"""

import argparse
import re
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

from pydantic import BaseModel

from benchmarks.documents.pages import KINDS, Page
from situ_agent import Situ


class Invoice(BaseModel):
    vendor: str | None
    customer_name: str | None
    invoice_number: str | None
    invoice_date: date | None
    due_date: date | None
    subtotal: Decimal | None
    tax: Decimal | None
    total: Decimal | None
    iban: str | None
    phone_number: str | None


def expected(page: Page, field: str) -> object:
    name, kind = field.replace("_", " "), Invoice.model_fields[field].annotation
    text = next((q.answer for q in page.shown if name in map(str.lower, q.names)), None)
    if text and kind == date | None:
        return datetime.strptime(text, page.writer.date_format).date()
    return Decimal(re.sub(r"[^\d.]", "", text)) if text and kind == Decimal | None else text


def measure(situ: Situ, first_seed: int, invoices: int) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    for seed in range(first_seed, first_seed + len(KINDS) * invoices, len(KINDS)):
        page = Page(seed)
        found = situ.extract(page.draw(), Invoice)
        for field, value in found.data:
            right = expected(page, field)
            outcome = "right" if value == right else "left empty" if value is None else "wrong"
            outcomes[f"{'shown' if right else 'not shown'}, {outcome}"] += 1
            if outcome != "right":
                result = found.fields[field]
                print(seed, page.writer.language, field, f"is {right}:", repr(result.answer), result.reason)
    return outcomes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=8000, help="a multiple of 4")
    parser.add_argument("--invoices", type=int, default=8)
    arguments = parser.parse_args()
    print(dict(measure(Situ(), arguments.first_seed, arguments.invoices)))
