"""What generated pages say: fields with their labels, values, and ways to ask for them."""

import tomllib
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from random import Random
from string import ascii_uppercase

_FOLDER = Path(__file__).parent
WORDS = tomllib.loads((_FOLDER / "words.toml").read_text(encoding="utf-8"))
LANGUAGES = ("de", "fr", "es", "ja", "ru")


@dataclass(frozen=True)
class Field:
    topics: tuple[str, ...]
    kind: str
    labels: tuple[str, ...]
    translations: tuple[str, ...]
    names: tuple[str, ...]
    questions: tuple[str, ...]


def _field(row: str) -> Field:
    topics, kind, *lists = (cell.strip() for cell in row.split("|"))
    return Field(tuple(topics.split(",")), kind, *(tuple(filter(None, cell.split(";"))) for cell in lists))


FIELDS = [_field(row) for row in (_FOLDER / "fields.txt").read_text(encoding="utf-8").splitlines()[1:]]


def fields_of(topic: str) -> list[Field]:
    return [field for field in FIELDS if topic in field.topics]


class Writer:
    """Makes up the text of one page, in one language and one style of dates and amounts."""

    def __init__(self, dice: Random) -> None:
        self.dice = dice
        self.language = dice.choice(["en"] * 12 + ["de", "fr", "es"])
        self.pitch = dice.uniform(1.3, 2)
        """In ems. Most blocks of a page share it, so that their lines stand side by side."""
        self.date_format = dice.choice(
            ["%d %b %Y", "%Y-%m-%d", "%B %d, %Y", "%d.%m.%Y", "%m/%d/%Y", "%d %B %Y"]
        )
        self._money = dice.choice(["{:,.2f}", "{:.2f}", "${:,.2f}", "€{:,.2f}", "{:.2f} EUR"])

    def pick(self, name: str) -> str:
        return self.dice.choice(WORDS[name])

    def label(self, field: Field) -> str:
        if self.language == "en":
            return self.dice.choice(field.labels)
        return field.translations[LANGUAGES.index(self.language)]

    def value(self, kind: str) -> str:
        dice, pick, number = self.dice, self.pick, self.dice.randint

        def letters(count: int) -> str:
            return "".join(dice.choices(ascii_uppercase, k=count))

        makers = {
            "code": lambda: dice.choice(["{}-{}", "{}{}", "{}-2025-{}"]).format(
                letters(number(1, 3)), number(1000, 99999)
            ),
            "date": lambda: (date(2021, 1, 1) + timedelta(number(0, 2000))).strftime(self.date_format),
            "money": lambda: self._money.format(10 ** dice.uniform(0.5, 4.3)),
            "person": lambda: f"{pick('first')} {pick('last')}",
            "company": lambda: " ".join(f"{pick('brand')} {pick('trade')} {pick('legal')}".split()),
            "street": lambda: dice.choice(["{0} {1}", "{1} {0}"]).format(pick("road"), number(1, 240)),
            "town": lambda: dice.choice(["{0} {1}", "{1}, {0}"]).format(number(10000, 99999), pick("city")),
            "phone": lambda: f"+{number(1, 49)} {number(20, 999)} 555 {number(1000, 9999)}",
            "email": lambda: f"{pick('first')}@{pick('last')}.example".lower(),
            "site": lambda: f"www.{pick('last')}.example".lower(),
            "iban": lambda: f"{letters(2)}00 " + " ".join(str(number(1000, 9999)) for _ in range(4)),
            "taxid": lambda: f"{letters(2)} {number(100, 999)} {number(100, 999)} {number(100, 999)}",
            "letters": lambda: letters(8),
            "ip": lambda: f"192.0.2.{number(1, 254)}",
            "version": lambda: f"{number(1, 12)}.{number(0, 30)}.{number(0, 9)}",
            "short": lambda: f"{number(1, 48)}{dice.choice('ABCDEF')}",
            "time": lambda: f"{number(0, 23):02}:{number(0, 59):02}",
            "count": lambda: f"{int(10 ** dice.uniform(1, 5.5)):,}",
            "digits": lambda: str(int(10 ** dice.uniform(1, 5.5))),
            "quantity": lambda: str(number(1, 12)),
            "days": lambda: f"{dice.choice([7, 10, 14, 30, 60, 90])} days",
            "item": lambda: pick("goods") + dice.choice(["", "", f" {letters(1)}{number(10, 900)}"]),
        }
        if kind in _UNITS:
            return f"{dice.uniform(1, 99):.{number(1, 2)}f}{dice.choice(_UNITS[kind])}"
        return makers[kind]() if kind in makers else pick(kind)

    def question(self, field: Field, label: str = "", row: str = "") -> str:
        """Ask for a field by its printed label, by another name, or in another language."""
        dice = self.dice
        language = dice.choice(["en"] * 22 + [*LANGUAGES])
        if not row and field.questions and dice.random() < 0.3:
            return self.chatty(dice.choice(field.questions))
        if language != "en" and field.translations:
            name = field.translations[LANGUAGES.index(language)]
        elif label and (dice.random() < 0.4 or not field.names):
            name, language = label.rstrip(":").lower(), "en"
        else:
            name, language = dice.choice(field.names), "en"
        template = dice.choice(WORDS["ask_row" if row else "ask"][language])
        place = self.pick("places") if dice.random() < 0.25 or "is{place}" in template else ""
        asked = template.format(x=name, k=row.lower() if dice.random() < 0.3 else row, place=place)
        return self.chatty(asked) if language == "en" else asked

    def chatty(self, question: str) -> str:
        return f"{self.pick('openers')} {question}" if self.dice.random() < 0.2 else question


def named(*names: str) -> Field:
    """A field that has no translations, such as a chart's title."""
    return Field((), "", names, (), names, ())


_UNITS = {
    "percent": ["%"],
    "decimal": [""],
    "bytes": [" MB", " GiB", " kB"],
    "millis": [" ms"],
    "weight": [" kg", " g", ""],
    "length": [" mm", " cm"],
    "volts": [" V"],
    "degrees": [" °C"],
    "duration": [" hours", " min"],
}
