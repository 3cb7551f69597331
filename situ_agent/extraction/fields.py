"""From a pydantic model to questions, and from their answers to the model."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, Literal, TypeAlias, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from situ_agent.background import all_of, in_own_thread
from situ_agent.errors import InputError, NotFound
from situ_agent.extraction import formats
from situ_agent.prompting import prompt
from situ_agent.results import Plan, Result

MAX_FIELDS = 64

Model = TypeVar("Model", bound=BaseModel)
Ask: TypeAlias = Callable[[str, Sequence[str] | None, Plan], Awaitable[Result]]
"""Asks one image a question, with its options and its plan."""

_NUMBERS, _DATES = (int, float, Decimal), (date, datetime)
_COLLECTIONS = (list, tuple, set, frozenset, dict, Sequence)


@dataclass(frozen=True)
class Extraction(Generic[Model]):
    """What `Situ.extract` found."""

    data: Model
    fields: dict[str, Result]
    """The result of each field's question. A nested field's name has a dot: "vendor.name"."""


@dataclass(frozen=True)
class _Field:
    name: str
    info: FieldInfo
    kind: Any
    """Its type, without None."""
    may_be_none: bool
    parts: tuple["_Field", ...]
    """The fields of a nested model."""

    @property
    def leaves(self) -> Iterator["_Field"]:
        return (leaf for part in self.parts for leaf in part.leaves) if self.parts else iter([self])

    @property
    def choices(self) -> dict[str, object]:
        """The values that it may have, by how they are written. Empty if there is no fixed set."""
        if self.kind is bool:
            return {"yes": True, "no": False}
        values = list(self.kind) if _is_subclass(self.kind, Enum) else get_args(self.kind)
        return {str(each.value if isinstance(each, Enum) else each): each for each in values}


async def extract(ask: Ask, model: type[Model]) -> Extraction[Model]:
    """Fill a model by asking for each of its fields. `Situ.extract` documents the rules."""
    if not _is_subclass(model, BaseModel):
        raise InputError("extract takes a pydantic model's class, such as Invoice.")
    fields = _fields_of(model, "", (model,))
    leaves = [leaf for field in fields for leaf in field.leaves]
    if len(leaves) > MAX_FIELDS:
        raise InputError(f"{model.__name__} has {len(leaves)} fields, over the limit of {MAX_FIELDS}.")
    results = await all_of(_result(ask, leaf) for leaf in leaves)
    values = await in_own_thread(lambda: _values(leaves, results))
    by_name = {leaf.name: result for leaf, result in zip(leaves, results, strict=True)}
    try:
        data = model.model_validate(_filled(fields, values, by_name), by_name=True, by_alias=False)
    except ValidationError as error:
        causes = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise InputError(f"What the image shows does not fit {model.__name__}. {causes}") from error
    return Extraction(data, by_name)


def _is_subclass(kind: Any, base: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


def _fields_of(model: type[BaseModel], prefix: str, within: tuple[type, ...]) -> tuple[_Field, ...]:
    fields = []
    for own_name, info in model.model_fields.items():
        name, annotation = prefix + own_name, info.annotation
        members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
        kinds = [get_args(m)[0] if get_origin(m) is Annotated else m for m in members if m is not NoneType]
        if any(
            _is_subclass(get_origin(kind) or kind, _COLLECTIONS) and not _is_subclass(kind, str)
            for kind in kinds
        ):
            raise InputError(
                f"The field {name} holds several values, and extract reads one value for each field. "
                "Leave it out of the model, and ask about single rows."
            )
        kind: Any = float if set(kinds) == {int, float} else kinds[0] if len(kinds) == 1 else None
        if kind is None or kind in within or get_origin(kind) not in (None, Literal):
            raise InputError(f"The field {name} needs one type, such as str, int, float, Decimal or date.")
        parts = _fields_of(kind, f"{name}.", (*within, kind)) if _is_subclass(kind, BaseModel) else ()
        fields.append(_Field(name, info, kind, NoneType in members, parts))
    return tuple(fields)


async def _result(ask: Ask, field: _Field) -> Result:
    """Ask openly first: given options, a model picks one even for a field that the image does not show."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[._]", " ", field.name)
    name, about = field.info.title or spaced.lower(), (field.info.description or "").strip()
    if about.endswith(("?", "？")):
        question = about
    else:
        question = prompt("extract_field", name=f"{name} ({about.rstrip('.')})" if about else name)
    plan = Plan(question=question, targets=[name])
    result = await ask(question, None, plan)
    if result.status == "answered" and len(field.choices) > 1 and _choice(field, result.answer) is None:
        return await ask(question, list(field.choices), plan)
    return result


def _choice(field: _Field, answer: str) -> str | None:
    return next((key for key in field.choices if key.casefold() == answer.rstrip(".").casefold()), None)


def _values(fields: Sequence[_Field], results: Sequence[Result]) -> dict[str, object]:
    """The value of each field that was answered. A result that cannot be converted becomes `unsure`."""
    answered = [(f, result) for f, result in zip(fields, results, strict=True) if result.status == "answered"]
    numbers = {f.name: formats.numbers(result.answer) for f, result in answered if f.kind in _NUMBERS}
    dates = {f.name: formats.dates(result.answer) for f, result in answered if f.kind in _DATES}

    def converted(field: _Field, answer: str) -> object:
        if field.kind is int:
            whole = {mark: each for mark, each in numbers[field.name].items() if each == int(each)}
            return int(formats.one_meaning(whole, numbers.values()))
        if field.kind in _NUMBERS:
            return field.kind(formats.one_meaning(numbers[field.name], numbers.values()))
        if field.kind in _DATES:
            moment = formats.one_meaning(dates[field.name], dates.values())
            return moment.date() if field.kind is date else moment
        if not field.choices:
            return answer
        if (key := _choice(field, answer)) is None:
            raise ValueError("is none of its choices")
        return field.choices[key]

    values = {}
    for field, result in answered:
        try:
            values[field.name] = converted(field, result.answer)
            TypeAdapter(field.info.rebuild_annotation()).validate_python(values[field.name])
        except ValueError as error:
            values.pop(field.name, None)
            cause = (
                f"does not fit: {error.errors()[0]['msg']}" if isinstance(error, ValidationError) else error
            )
            result.status, result.reason = "unsure", f"For this field, {result.answer!r} {cause}."
    return values


def _filled(
    fields: Sequence[_Field], values: dict[str, object], results: dict[str, Result]
) -> dict[str, object]:
    filled: dict[str, object] = {}
    missing = []
    for field in fields:
        key = field.name.rpartition(".")[2]
        is_needed = field.info.is_required() and not field.may_be_none
        if field.parts and (is_needed or any(leaf.name in values for leaf in field.leaves)):
            filled[key] = _filled(field.parts, values, results)
        elif field.name in values:
            filled[key] = values[field.name]
        elif is_needed:
            missing.append(f"{field.name} ({results[field.name].reason})")
        elif field.info.is_required():
            filled[key] = None
    if missing:
        raise NotFound(
            f"No value was found for {', '.join(missing)}. To go on without one, allow None for it."
        )
    return filled
