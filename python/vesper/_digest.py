"""Knowing a function by what it computes with, so that a job isn't resumed or merged with another's results."""

import contextlib
import hashlib
import os
import pickle
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

# What can't be pickled is the same only within one process.
PROCESS = os.urandom(16)


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def parts_of(value: Any, module: str, seen: set[int]) -> Iterator[bytes]:
    """Functions of other modules count by their names."""
    value = getattr(value, "py_func", value)
    inner: list[Any] = []
    if isinstance(value, FunctionType) and value.__module__ == module and id(value) not in seen:
        seen.add(id(value))
        inner = [value.__code__, value.__defaults__, value.__kwdefaults__]
        inner += [value.__globals__[name] for name in names_in(value.__code__) if name in value.__globals__]
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):
                inner.append(cell.cell_contents)
    elif isinstance(value, CodeType):
        inner = [value.co_code, repr(value.co_names), *value.co_consts]
    elif isinstance(value, FunctionType | ModuleType):
        yield value.__name__.encode()
    elif isinstance(value, frozenset | set):
        yield repr(sorted(map(repr, value))).encode()
    else:
        try:
            yield pickle.dumps(value, protocol=4)
        except Exception:
            yield PROCESS + str(id(value)).encode()
    for one in inner:
        yield from parts_of(one, module, seen)


def digest_of(function: Any, declared: object) -> str:
    digest = hashlib.sha256(repr(declared).encode())
    for part in parts_of(function, function.__module__, set()):
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()
