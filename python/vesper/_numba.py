"""Machine code that takes a batch's frame to a Numba function, and its results back, with no call into Python."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic, register_jitable

from ._factory import EMIT_ROWS, Factory
from ._items import EMITTED, EVENTS, FIRST_COLUMN, INPUT, OFFSETS, ROWS, SHAPE, Column, TableItem, frozen_copy

REFUSED_OPTIONS = {
    "fastmath": "results would differ from one machine to the next",
    "parallel": "Vesper runs the function on all workers already",
    "forceobj": "it would need the GIL",
}


def type_pointer(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), generate


def type_read_only(context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.nrt.incref(builder, array, arguments[0])
        return arguments[0]

    return array.copy(readonly=True)(array), generate


def store_reals(column: Any, values: Any) -> bool:
    if values.shape != column.shape:
        return False
    to, flat = column.ravel(), values.ravel()
    for i in range(len(to)):
        to[i] = flat[i]
    return True


def store_integers(column: Any, values: Any) -> bool:
    """False if a value would change."""
    if values.shape != column.shape:
        return False
    to, flat, limits = column.ravel(), values.ravel(), np.iinfo(column.dtype)
    for i in range(len(to)):
        if not limits.min <= flat[i] <= limits.max:
            return False
        to[i] = flat[i]
        if to[i] != flat[i]:
            return False
    return True


HELPERS = {
    "np": np,
    "carray": numba.carray,
    "emit_rows": EMIT_ROWS,
    "pointer": intrinsic(type_pointer),
    "read_only": intrinsic(type_read_only),
    "store_reals": register_jitable(store_reals),
    "store_integers": register_jitable(store_integers),
}


def array_text(word: int, shape: str, dtype: str) -> str:
    return f"carray(pointer(frame[{word}]), {shape}, np.{dtype})"


def column_text(item: TableItem, index: int, column: Column) -> str:
    shape = f"(frame[{item.word + ROWS}], {''.join(map(str, column.shape))})"
    return array_text(item.word + FIRST_COLUMN + index, shape, column.dtype.name)


def input_text(item: TableItem) -> str:
    if item.declared.kind == INPUT:
        extra = array_text(item.word + OFFSETS, f"frame[{EVENTS}] + 1", "uint32")
    else:
        rank = array_text(item.word + SHAPE, "1", "uint32") + "[0]"
        extra = array_text(item.word + SHAPE, f"1 + {rank}", "uint32") + "[1:]"
    arrays = [column_text(item, *pair) for pair in enumerate(item.declared.columns)] + [f"{extra}.astype(np.int64)"]
    return f"Rows{item.index}({', '.join(f'read_only({array})' for array in arrays)})"


def members(text: str, kind: Any, names: list[str], function: str) -> list[tuple[str, Any]]:
    """The text and the type of each of a returned tuple's members, or of an only value."""
    is_tuple = isinstance(kind, types.BaseTuple)
    found = [(f"{text}[{index}]", member) for index, member in enumerate(kind)] if is_tuple else [(text, kind)]
    if len(found) != len(names):
        raise TypeError(f"{function}() must return {', '.join(names)}, but it returns {kind}.")
    return found


def output_tests(item: TableItem, text: str, kind: Any, function: str) -> Iterator[str]:
    """Expressions that store an output, each of which is false if its values don't fit."""
    counts = [Column.of("counts", np.int64)] if item.declared.kind == EMITTED else []
    columns = counts + item.declared.columns
    values = members(text, kind, [f"{item.name}.{column.name}" for column in columns], function)
    for index, (column, (value, its_kind)) in enumerate(zip(columns, values), -len(counts)):
        if not isinstance(its_kind, types.Array) or its_kind.ndim != 1 + len(column.shape):
            raise TypeError(f"{function}() must return an array for {item.name}.{column.name}, not {its_kind}.")
        if index < 0:
            yield f"store_integers(counts, {value}) and emit_rows(address, {item.index}, counts.ctypes.data)"
        else:
            store = "store_reals" if column.dtype.kind == "f" else "store_integers"
            yield f"{store}({column_text(item, index, column)}, {value})"


def example_of(item: TableItem) -> Any:
    columns = [frozen_copy(np.empty((0, *column.shape), column.dtype)) for column in item.declared.columns]
    return item.rows_class(*columns, frozen_copy(np.zeros(1, np.int64)))


def compile_entry(factory: Factory, dispatcher: Any) -> tuple[Any, Any]:
    """Returns the function as it is compiled for the factory, and the C function of a frame that calls it."""
    options = {**dispatcher.targetoptions, "nopython": True, "nogil": True, "locals": dispatcher.locals}
    for option, why in REFUSED_OPTIONS.items():
        if options.get(option):
            raise TypeError(f"{factory.name}() can't be a factory with Numba's `{option}`, since {why}.")
    if options.get("boundscheck") is None:
        options["boundscheck"] = True
    function = numba.jit(**options)(factory.plain)

    texts = {item.name: input_text(item) for item in factory.inputs}
    texts |= {
        one.name: f"{array_text(one.word, '1', one.dtype.name.replace('bool', 'bool_'))}[0]"
        for one in factory.parameters
    }
    examples = {item.name: example_of(item) for item in factory.inputs}
    examples |= {one.name: one.dtype.type(0) for one in factory.parameters}
    order = factory.plain.__code__.co_varnames[: len(texts)]
    function.compile(tuple(numba.typeof(examples[name]) for name in order))
    returned = [("result", function.nopython_signatures[0].return_type)]
    if len(factory.outputs) > 1:
        returned = members(*returned[0], [output.name for output in factory.outputs], factory.name)
    tests = [
        test for item, value in zip(factory.outputs, returned) for test in output_tests(item, *value, factory.name)
    ]

    # `counts` is used last of all, or Numba would free it while emit_rows() reads it.
    source = f"""
def entry(address):
    try:
        frame = carray(pointer(address), {factory.words}, np.int64)
        counts = np.empty(frame[{EVENTS}], np.int64)
        result = function({", ".join(texts[name] for name in order)})
        return {" and ".join(tests)} and len(counts) == frame[{EVENTS}]
    except Exception:
        return False
"""
    scope = {**HELPERS, "function": function, **{f"Rows{item.index}": item.rows_class for item in factory.inputs}}
    exec(source, scope)
    return function, numba.cfunc(types.boolean(types.int64))(scope["entry"])
