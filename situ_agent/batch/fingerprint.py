"""A hash of what a user's function does, so that a resumed run notices that it was changed."""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType

_PLAIN = (str, bytes, int, float, complex, PurePath, type(None))


def code_fingerprint(function: object) -> str:
    """Covers the function's code, the constants that it reads, and the user's own functions that it calls.

    Comments and line numbers do not count. A list or dict counts only under an upper-case name: under any
    other it is taken for state, such as a cache, which changes while the code stays the same.
    """
    return hashlib.sha256(repr(list(_parts(function, set()))).encode()).hexdigest()[:16]


def is_users(value: object) -> bool:
    """False for code of this package, the standard library or an installed library."""
    if isinstance(value, partial):
        return True
    module = value if isinstance(value, ModuleType) else inspect.getmodule(value)
    package = getattr(module, "__name__", "").partition(".")[0]
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(
        PurePath(getattr(module, "__file__", None) or "").parts
    )
    return not (is_installed or package == __name__.partition(".")[0] or package in sys.stdlib_module_names)


def _parts(value: object, seen: set[int], *, is_constant: bool = False) -> Iterator[object]:
    if isinstance(value, _PLAIN):
        yield value
    elif isinstance(value, frozenset) or (is_constant and isinstance(value, set)):
        yield sorted(repr(each) for each in value if isinstance(each, _PLAIN))
    elif isinstance(value, tuple):
        for each in value:
            yield from _parts(each, seen, is_constant=is_constant)
    elif id(value) not in seen:
        is_first = not seen
        seen.add(id(value))
        if isinstance(value, FunctionType) and (is_first or is_users(value)):
            yield from _function_parts(value, seen)
        else:
            yield from _parts(_contents(value, is_constant), seen, is_constant=is_constant)


def _contents(value: object, is_constant: bool) -> tuple[object, ...]:
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, partial):
        return value.func, value.args, *value.keywords.items()
    if isinstance(value, list | dict):
        return tuple(value.items() if isinstance(value, dict) else value) if is_constant else ()
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    if isinstance(value, ModuleType):
        return ()
    if isinstance(value, type):
        return tuple(filter(inspect.isfunction, vars(value).values())) if is_users(value) else ()
    if is_users(type(value)):
        return type(value), *getattr(value, "__dict__", {}).items()
    # A decorator, such as `action` or `functools.cache`, holds the function that it wraps.
    held = getattr(value, "__dict__", {})
    return held.get("__wrapped__"), held.get("function")


def _names(code: CodeType) -> list[str]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))
    return [*code.co_names, *inner]


def _function_parts(function: FunctionType, seen: set[int]) -> Iterator[object]:
    keywords = tuple((function.__kwdefaults__ or {}).items())
    yield from _parts((function.__code__, function.__defaults__, keywords), seen)
    names = _names(function.__code__)
    read = [(name, function.__globals__[name]) for name in names if name in function.__globals__]
    read += inspect.getclosurevars(function).nonlocals.items()
    modules = [vars(value) for _, value in read if isinstance(value, ModuleType) and is_users(value)]
    read += [(name, module[name]) for module in modules for name in names if name in module]
    for name, value in read:
        yield from _parts(value, seen, is_constant=name.isupper())
