"""The parts that pages are made of. Lengths are in ems: multiples of the page's type size."""

import textwrap
from dataclasses import dataclass, field
from functools import cache
from string import ascii_lowercase

from PIL import ImageFont

from benchmarks.documents.vocabulary import WORDS, Field, Writer, fields_of, named


@dataclass(eq=False)
class Text:
    """One printed line, and the lines that say what it is."""

    text: str
    x: float
    y: float
    width: float
    size: float
    bold: bool
    labels: list["Text"] = field(default_factory=list)
    """What names it: its label, or its column's heading and its row's key."""
    context: list["Text"] = field(default_factory=list)
    """What else may single it out: the rest of its row, or its panel's title."""
    rest: list["Text"] = field(default_factory=list)
    """The lines that it runs on into."""


@dataclass
class Question:
    text: str
    answer: str | None = None
    """None where the page does not show it."""
    holders: list[Text] = field(default_factory=list)
    kind: str = "document"
    names: tuple[str, ...] = ()
    """What a schema might call the field."""


@cache
def font(name: str, size: int) -> ImageFont.FreeTypeFont:
    """A DejaVu font, which must be installed, or Pillow's own for the name ""."""
    return ImageFont.truetype(name, size) if name else ImageFont.load_default(size)


class Block:
    """Each public method below `put` fills an empty block with one kind of content."""

    def __init__(self, writer: Writer, fonts: tuple[str, str], used: set[object]) -> None:
        self.writer, self.dice, self.fonts, self.used = writer, writer.dice, fonts, used
        self.texts: list[Text] = []
        self.shapes: list[tuple[float, float, float, float, bool]] = []
        self.questions: list[Question] = []
        self.absent: list[tuple[Field, str]] = []
        """Fields to ask for in vain, each with the key of a row or "", unless another block prints them."""

    @property
    def size(self) -> tuple[float, float]:
        ends = [(t.x + t.width, t.y + t.size) for t in self.texts] + [shape[2:4] for shape in self.shapes]
        return max((x for x, _ in ends), default=0), max((y for _, y in ends), default=0)

    def measure(self, text: str, size: float = 1, bold: bool = False) -> float:
        return _length(self.fonts[bold], text) * size

    def put(
        self, text: str, x: float, y: float, align: float = 0, size: float = 1, bold: bool = False
    ) -> Text:
        """`align` is 0 to start at x, 0.5 to centre on it and 1 to end there."""
        width = self.measure(text, size, bold)
        self.texts.append(Text(text, x - align * width, y, width, size, bold))
        return self.texts[-1]

    def _pitch(self, most: float) -> float:
        return self.writer.pitch if self.dice.random() < 0.6 else self.dice.uniform(1.25, most)

    def _wrap(self, text: str, x: float, y: float, columns: int) -> list[Text]:
        lines = [self.put(part, x, y + 1.3 * n) for n, part in enumerate(textwrap.wrap(text, columns))]
        for number, line in enumerate(lines):
            line.rest = lines[number + 1 : number + 3]
        return lines

    def _note(self, x: float, y: float, columns: int, most_lines: int) -> None:
        """Small print between a label and its value, or between the rows of a table."""
        text = " ".join(self.dice.sample(WORDS["prose"], self.dice.randint(1, 4)))
        for n, part in enumerate(textwrap.wrap(text, max(columns, 12))[: self.dice.randint(1, most_lines)]):
            self.put(part, x, y + 1.25 * n)

    def _take(self, topic: str, count: int) -> list[Field]:
        free = [each for each in fields_of(topic) if not self.used & set(each.names)]
        taken = self.dice.sample(free, min(count, len(free)))
        self.used.update(name for each in taken for name in each.names)
        self.absent += [(each, "") for each in free if each not in taken]
        return sorted(taken, key=free.index)

    def _heading(self, chance: float, text: str = "") -> tuple[list[Text], float]:
        if self.dice.random() > chance:
            return [], 0
        size = self.dice.uniform(1, 1.4)
        return [self.put(text or self.writer.pick("section"), 0, 0, size=size, bold=True)], size + 1

    def _ask(self, asked: Field, label: str, answer: str, holder: Text, row: str = "") -> None:
        question = self.writer.question(asked, label, row)
        self.questions.append(Question(question, answer, [holder], names=() if row else asked.names))

    def pairs(self, topic: str, count: int, style: str = "") -> None:
        """Labels with their values: beside them, in one line, under them, over them, or in a form's boxes."""
        dice, writer = self.dice, self.writer
        style = style or dice.choice(["beside", "beside", "beside", "inline", "under", "boxes"])
        heading, top = self._heading(0.3 if topic not in ("sums", "footer", "invoice") else 0)
        fields = self._take(topic, count)
        if topic == "sums":
            fields += [each for each in fields_of(topic)[-1:] if each not in fields]
            self.used.update(fields[-1].names)
        colon = dice.choice([":", ":", ":", ""] if style == "inline" else ["", "", ":"])
        case = dice.choice([str, str, str, str.upper])
        numbered = style == "boxes" and dice.random() < 0.6
        first = dice.randint(1, 14)
        marks = [f"{first + n}{dice.choice(['', '', 'a', 'b'])}" for n in range(len(fields))]
        marks = marks if dice.random() < 0.7 else [f"{letter}." for letter in ascii_lowercase[: len(fields)]]
        labels = [case(writer.label(each)) + colon for each in fields]
        printed = (
            [f"{mark} {label}" for mark, label in zip(marks, labels, strict=True)] if numbered else labels
        )
        values = [writer.value(each.kind) for each in fields]
        if style == "inline" and not colon and dice.random() < 0.5:
            printed = [label + ":" * value[0].isalpha() for label, value in zip(printed, values, strict=True)]
        elif style in ("boxes", "under") and not colon:
            printed = [f"{label}{writer.pick('qualifiers') * (dice.random() < 0.3)}" for label in printed]
        stacked = style in ("under", "over", "boxes")
        columns = dice.randint(1, 4) if stacked else 1 if topic == "sums" else dice.choice([1, 1, 2, 3, 3])
        size = (
            dice.uniform(1.3, 2.6)
            if topic == "figures" and stacked
            else dice.uniform(1, 1.5)
            if stacked
            else 1
        )
        label_width = max(map(self.measure, printed), default=0)
        value_width = max((self.measure(value, size) for value in values), default=0)
        gap, between = (
            dice.choice([0.8, 1, 2, 4, 9, 14, 14 if columns > 1 else 45]) * dice.uniform(0.8, 1.3),
            dice.uniform(1.5, 7),
        )
        width = max(label_width, value_width) + gap if stacked else label_width + gap + value_width
        has_help = style == "under" and columns == 1 and dice.random() < 0.3
        drop = dice.uniform(1.1, 3 if style == "boxes" else 2) + 2.6 * has_help
        height = (
            drop + size + dice.uniform(0.2 if style == "boxes" else 0.8, 2) if stacked else self._pitch(2.4)
        )
        align = dice.choice([0, 0, 0.5]) if stacked else dice.choice([0, 0, 0, 1])
        value_align, bold = dice.choice([0, 1] if topic != "sums" else [1, 1, 1, 0]), dice.random() < 0.3
        for n, (asked, label, value) in enumerate(zip(fields, printed, values, strict=True)):
            x = n % columns * (width + (0.6 if style == "boxes" else between))
            y = top + n // columns * height
            if topic not in ("sums", "figures") and dice.random() < 0.07:
                self.put(label, x, y)
                self.questions.append(Question(writer.question(asked, labels[n]), names=asked.names))
                continue
            # OCR joins a value to a label that stands close before it.
            if style == "inline" or (style == "beside" and gap < 2 and dice.random() < 0.4):
                holder = self.put(f"{label} {value}", x, y)
            else:
                if style == "beside":
                    name = self.put(label, x + align * label_width, y, align, bold=bold and gap > 2)
                    holder = self.put(
                        value, x + label_width + gap + value_align * value_width, y, value_align
                    )
                elif style == "boxes":
                    self.shapes.append((x - 0.3, y - 0.2, x + width + 0.3, y + height - 0.2, False))
                    name, side = self.put(label, x, y), dice.choice([value_align, value_align, dice.random()])
                    holder = self.put(value, x + side * width, y + drop * dice.uniform(0.9, 1), side, size)
                    if holder.x - x > 6 and dice.random() < 0.2:
                        self.put(
                            writer.value("letters")[0], dice.uniform(x, holder.x - 3), holder.y, size=size
                        )
                else:
                    label_y, value_y = (y, y + drop) if style == "under" else (y + size + 0.3, y)
                    name = self.put(label, x + align * width, label_y, align)
                    holder = self.put(value, x + align * width, value_y, align, size, bold)
                    if has_help:
                        self._note(x, y + 1.4, 60, 2)
                holder.labels = [name]
            holder.context = heading
            self._ask(asked, labels[n], value, holder)
            if len(labels) > 2 and dice.random() < 0.12:
                aside = writer.pick("asides").format(labels[n - 1].rstrip(":").lower())
                self.questions[-1].text = f"{aside} {self.questions[-1].text}"
            if numbered and dice.random() < 0.4:
                self._ask(named(f"amount in box {marks[n]}", f"value of field {marks[n]}"), "", value, holder)

    def table(self, topic: str, rows: int) -> None:
        dice, writer = self.dice, self.writer
        heading, top = self._heading(0.3)
        key_kind = "item" if topic == "lines" else dice.choice([*_KEY_HEADINGS])
        keys = _distinct(writer, key_kind, rows + 2)
        keys, unlisted = keys[:-2], keys[-2:]
        fields = fields_of(topic) if topic == "lines" else dice.sample(fields_of(topic), dice.randint(1, 7))
        fields = [each for each in fields if each.kind != key_kind]
        key_field = named(*_KEY_HEADINGS[key_kind])
        columns = [(each, writer.label(each), [writer.value(each.kind) for _ in keys]) for each in fields]
        key_at = dice.choice([0, 0, 0, 0, 1, 2]) % (len(columns) + 1) if topic != "lines" else 0
        columns.insert(key_at, (key_field, dice.choice(key_field.labels), keys))
        if dice.random() < 0.25:
            columns.insert(
                0, (None, dice.choice(["#", "No.", "Pos."]), [str(n + 1) for n in range(len(keys))])
            )
            key_at += 1
        pitch, padding = self._pitch(2.6), dice.choice([1, 1.5, 3, 6, 10])
        heading_align, number_align = dice.choice([None, None, 0.5, 0]), dice.choice([0, 0.5, 1, 1])
        text_align, wraps = dice.choice([0, 0, 0, 0.5]), dice.random() < 0.2
        note_lines = dice.choice([0, 0, 0, 0, 1, 2, 3])
        first_y, pitch = top + 1.2 * wraps + pitch + 0.2, pitch + 1.3 * note_lines
        has_key_heading = key_at > 0 or dice.random() > 0.2
        x, heads, grid = 0.0, [], []
        for _, label, values in columns:
            parts = label.split(" ", 1) if wraps else [label]
            parts = parts if has_key_heading or values is not keys else []
            width = max(self.measure(text, bold=True) for text in [*parts, *values])
            width += padding * dice.uniform(0, 1.2) + (dice.uniform(0, 14) if values is keys else 0)
            align = number_align if values[0][-1].isdigit() and values is not keys else text_align
            side = align if heading_align is None else heading_align
            first = top + (0.6 if wraps and len(parts) == 1 else 0)
            heads.append(
                [self.put(p, x + side * width, first + 1.2 * n, side, bold=True) for n, p in enumerate(parts)]
            )
            ys = [first_y + pitch * n for n in range(len(keys))]
            grid.append([self.put(v, x + align * width, y, align) for v, y in zip(values, ys, strict=True)])
            x += width + 1
        if dice.random() < 0.6:
            self.shapes += [(0, y - 0.15, x, y - 0.15, False) for y in ys]
        notes_span_table = dice.random() < 0.5
        for key in grid[key_at] if note_lines else ():
            left, width = (0, x) if notes_span_table else (key.x, max(each.width for each in grid[key_at]))
            self._note(left, key.y + 1.4, int(1.7 * width), note_lines)
        for row in zip(*grid, strict=True):
            for cell, head in zip(row, heads, strict=True):
                cell.labels = head + [row[key_at]] * (cell.x > row[key_at].x)
                cell.context = [other for other in row if other is not cell] + heading
        for _ in range((3 if topic == "lines" else 8) if fields else 0):
            row = dice.randrange(len(keys))
            at = dice.choice([n for n, column in enumerate(columns) if column[0] in fields])
            (asked, label, values), key = columns[at], keys[row]
            if dice.random() < 0.15 and values.count(values[row]) == 1:
                self._ask(
                    key_field, columns[key_at][1], key, grid[key_at][row], f"{label.lower()} {values[row]}"
                )
            else:
                short = key.rsplit(" ", 1)[0] if key_kind == "item" and key[-1].isdigit() else key
                noun = dice.choice(["", "", "the ", f"{columns[key_at][1].lower()} "])
                self._ask(asked, label, values[row], grid[at][row], noun + dice.choice([key, short]))
        if topic == "lines" and len(keys[-1].split()) < 3:
            for column, asked in zip(grid[-3:-1], ("about_quantities", "about_prices"), strict=True):
                question = writer.pick(asked).format(keys[-1].lower())
                self.questions.append(Question(question, column[-1].text, [column[-1]]))
        self.absent += [(dice.choice(fields), key) for key in unlisted if fields] * 2
        others = [each for each in fields_of("rows") if all(each.kind != shown.kind for shown in fields)]
        self.absent += [(each, dice.choice(keys)) for each in dice.sample(others, 2) if each.kind != key_kind]

    def panel(self, series: list[str], beside: bool) -> None:
        """A monitoring graph: a title, two axes, and a legend with statistics."""
        dice, writer = self.dice, self.writer
        metric = dice.choice([name for name in WORDS["metric"] if name not in self.used])
        self.used.add(metric)
        kind, width, height = (
            dice.choice(["bytes", "percent", "millis"]),
            dice.uniform(26, 44),
            dice.uniform(6, 11),
        )
        side = dice.choice([0, 0.5, 0.5])
        title = self.put(metric, side * (width + 24 * beside), 0, side, dice.uniform(1, 1.2), True)
        for n in range(4):
            self.put(writer.value(kind), 4.5, 2 + n * height / 4, 1)
        for n in range(int(width / 6)):
            self.put(f"{9 + n}:00", 6 + n * 5.5, height + 2, 0.5)
        self.shapes.append((5, 2, width, height + 1.6, False))
        left, top = (width + 2, 2) if beside else (1, height + 4)
        statistics = [each for each in fields_of("statistics") if dice.random() < 0.8] or fields_of(
            "statistics"
        )
        step = dice.uniform(6, 7)
        start = left + 7 if beside else max(width - step * len(statistics), left + 7)
        names = [self.put(name, left, top + 1.7 * (n + 1)) for n, name in enumerate(series)]
        for column, asked in enumerate(statistics, 1):
            head = self.put(writer.label(asked), start + column * step, top, 1, bold=True)
            for name in names:
                cell = self.put(writer.value(kind), start + column * step, name.y, 1)
                cell.labels, cell.context = [head, name], [title]
                forms = [
                    f"{name.text} {metric}",
                    f"{metric} of {name.text}",
                    f"{name.text} in the {metric} panel",
                ]
                if dice.random() < 2 / len(series) / len(statistics):
                    row = dice.choice(forms + [f"the {metric} panel", metric] * (len(series) == 1))
                    self._ask(asked, head.text, cell.text, cell, row)
        unlisted = dice.choice([name for name in WORDS["service"] if name not in self.used])
        self.absent.append((dice.choice(statistics), f"{metric.lower()} of {unlisted}"))

    def bars(self) -> None:
        """A bar chart with its values printed, or names that each have a value under them, as on a map."""
        dice, writer = self.dice, self.writer
        (asked,) = self._take("figures", 1)
        (title,), top = self._heading(1, writer.label(asked))
        kind = dice.choice(
            [each for each in ("country", "city", "month", "department", "brand") if each not in self.used]
        )
        self.used.add(kind)
        *names, unlisted = _distinct(writer, kind, dice.randint(5, 10))
        style, height = dice.choice(["up", "up", "across", "list", "list", "map"]), dice.uniform(9, 30)
        pitch, has_notes = dice.uniform(3, 4.5), dice.random() < 0.4
        values = [writer.value(asked.kind) for _ in names]
        step = max(map(self.measure, names + values)) + dice.uniform(1, 4)
        for n in range(5 * (style == "up")):
            self.put(str(100 - 25 * n), 2, top + n * height / 4, 1)
        for n, (name, value) in enumerate(zip(names, values, strict=True)):
            length = dice.uniform(0.1, 0.9) * height
            if style == "up":
                x, y = 3 + (n + 0.5) * step, top + height
                label, cell = self.put(name, x, y + 1, 0.5), self.put(value, x, y - length - 0.8, 0.5)
                self.shapes.append((x - step / 3, y - length + 0.5, x + step / 3, y + 0.5, True))
            elif style == "across":
                y = top + 2 * n
                label, cell = self.put(name, step, y, 1), self.put(value, step + 1.5 + 1.5 * length, y)
                self.shapes.append((step + 1, y, step + 1 + 1.5 * length, y + 1.2, True))
            else:
                x, y = (
                    (0, top + pitch * n)
                    if style == "list"
                    else (
                        (n % 3 + 0.5) * (step + 4) + dice.uniform(-2, 2),
                        top + n // 3 * 7 + dice.uniform(0, 3),
                    )
                )
                align = 0.5 * (style == "map")
                label, cell = self.put(name, x, y, align), self.put(value, x, y + 1.3, align)
            if has_notes and style == "list":
                self.put(writer.value("percent"), step + height / 2, y + 0.6).labels = [label]
            elif has_notes and style == "up":
                self.put(f"({writer.pick('status')})", x, y + 2.3, 0.5, 0.75)
            cell.labels, cell.context = [label], [title]
            self._ask(asked, title.text, value, cell, name)
            self.questions[-1].kind = "chart"
        self.absent = [(asked, unlisted)]

    def grouped_bars(self) -> None:
        """Only colour tells the series apart, so the text narrows the answer down to one group."""
        dice, writer = self.dice, self.writer
        series, groups = (
            _distinct(writer, "brand", dice.randint(2, 5)),
            _distinct(writer, "title", dice.randint(2, 5)),
        )
        step, height = dice.uniform(3.6, 4.5), dice.uniform(14, 45)
        width = max(step * (len(series) + 1), 12)
        legend = [
            self.put(name, 4 + n * len(groups) * width / len(series), 0) for n, name in enumerate(series)
        ]
        for n in range(5):
            self.put(str(100 - 25 * n), 2, 3 + n * height / 4, 1)
        for at, group in enumerate(groups):
            label = self.put(group, 3 + at * width + step * len(series) / 2, height + 4, 0.5)
            for n, name in enumerate(legend):
                x, value = 3 + at * width + (n + 0.5) * step, dice.uniform(10, 99)
                cell = self.put(f"{value:.1f}", x, 2 + height * (1 - value / 100), 0.5)
                cell.labels = [label]
                self.shapes.append((x - step / 2.2, cell.y + 1.3, x + step / 2.2, height + 3.5, True))
                if dice.random() < 0.2:
                    self._ask(
                        named("score", "result", "value"), "", cell.text, cell, f"{name.text} on {group}"
                    )
                    self.questions[-1].kind = "series"

    def address(self, topic: str) -> None:
        """A name over its address. The seller's is usually a letterhead, with no label."""
        dice, writer = self.dice, self.writer
        (asked,) = self._take(topic, 1)
        is_letterhead = topic == "seller" and dice.random() < 0.7
        labels = (
            []
            if is_letterhead or (topic == "buyer" and dice.random() < 0.25)
            else [
                self.put(
                    writer.label(asked)
                    + dice.choice([":", ":", "", "'s name and address", " (full name, street and town)"]),
                    -dice.choice([0, 0, 0.7]),
                    0,
                    bold=dice.random() < 0.5,
                )
            ]
        )
        size, pitch = dice.uniform(1.3, 2.2) if is_letterhead else dice.choice([1, 1, 1.3]), self._pitch(1.6)
        kind = asked.kind if dice.random() < 0.7 else "company"
        case = dice.choice([str, str, str, str.upper])
        name = self.put(case(writer.value(kind)), 0, pitch * len(labels), size=size, bold=is_letterhead)
        parts = [writer.value("street"), writer.value("town")]
        whole = ", ".join(parts)
        parts = [whole] if dice.random() < 0.35 else parts
        lines = [
            self.put(part, 0, name.y + size - 1 + pitch * n, size=1 if is_letterhead else size)
            for n, part in enumerate(parts, 1)
        ]
        name.labels, lines[0].rest = labels, lines[1:]
        for line in lines:
            line.labels, line.context = labels, [name]
        for _ in range(2):
            self._ask(asked, "", name.text, name)
        owners = asked.names[:1] + asked.labels[2:3]
        self._ask(named(*(f"{owner} address" for owner in owners)), "", whole, lines[0])
        self.used.add("address")

    def title(self, text: str, ask: bool = True) -> None:
        line = self.put(text, 0, 0, size=self.dice.uniform(1.6, 2.4), bold=True)
        if ask:
            self.questions.append(Question(self.writer.pick("about_titles"), text, [line], "title"))

    def controls(self, across: bool) -> None:
        """A menu or a row of buttons."""
        free = [name for name in WORDS["control"] if name not in self.used]
        names = self.dice.sample(free, self.dice.randint(3, 7 if across else 16))
        gap, pitch = self.dice.uniform(1.2, 3), self._pitch(3)
        self.used.update(names)
        for n, name in enumerate(names):
            line = self.put(name, self.size[0] + gap, 0) if across else self.put(name, 0, n * pitch)
            if n < 2:
                asked = self.writer.chatty(self.writer.pick("about_controls").format(name))
                self.questions.append(Question(asked, name, [line], "where"))

    def prose(self) -> None:
        """A paragraph, often with a fact in it."""
        sentences = self.dice.sample(WORDS["prose"], self.dice.randint(1, 3))
        kind, sentence, *questions = self.dice.choice(WORDS["statements"])
        value = self.writer.value(kind)
        if has_fact := sentence not in self.used and self.dice.random() < 0.6:
            self.used.add(sentence)
            sentences.insert(self.dice.randint(0, 1), sentence.format(value.replace(" ", "\xa0")))
        for line in self._wrap(" ".join(sentences), 0, 0, self.dice.randint(45, 110)):
            line.text, line.rest = line.text.replace("\xa0", " "), []
            if has_fact and value in line.text:
                self.questions.append(
                    Question(self.writer.chatty(self.dice.choice(questions)), value, [line])
                )

    def alert(self) -> None:
        title, message = self.dice.choice(WORDS["alerts"])
        message = message.format(self.dice.randint(100, 9999))
        label, lines = (
            self.put(title, 1, 0.6, bold=True),
            self._wrap(message, 1, 2, self.dice.randint(30, 70)),
        )
        lines[0].labels = [label]
        self.shapes.append((0, 0, self.size[0] + 1, self.size[1] + 0.8, False))
        self.questions.append(Question(self.writer.pick("about_alerts"), message, lines[:1], "message"))


@cache
def _length(font_name: str, text: str) -> float:
    return font(font_name, 40).getlength(text) / 40


def _distinct(writer: Writer, kind: str, count: int) -> list[str]:
    if kind == "order":
        prefix, first = writer.value("letters")[:3], writer.dice.randint(100, 90000)
        return [f"{prefix}-{first + n}" for n in range(count)]
    values = (writer.value(kind) for _ in range(4 * count))
    by_stem = {value.rstrip("0123456789")[:9]: value for value in values}
    return list(by_stem.values())[:count]


_KEY_HEADINGS = {
    "order": ("Order", "Ticket", "Case", "Shipment"),
    "person": ("Name", "Employee", "Student", "Player"),
    "item": ("Item", "Description", "Product", "Article"),
    "country": ("Country", "Market"),
    "service": ("Service", "Process", "Container"),
    "title": ("Title", "Film", "Book"),
    "brand": ("Account", "Client", "Partner"),
}
