"""Arrow's arrays as plain Python objects, so that no Arrow library is needed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._errors import DataError

Array = NDArray[Any]
DTYPES = {
    format: np.dtype(code)
    for format, code in zip("cCsSiIlLfge", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8", "f2"])
}
FORMATS = {dtype: format for format, dtype in DTYPES.items()}


class Node(NamedTuple):
    """An ArrowSchema and its ArrowArray in one. python/arrow.c knows the order of the members."""

    name: str
    format: str
    children: tuple[Node, ...] = ()
    length: int = 0
    addresses: tuple[int, ...] = (0,)
    metadata: tuple[tuple[str, str], ...] = ()
    null_count: int = 0
    offset: int = 0
    owner: object = None

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return _native.export_schema(self), _native.export_array(self)


def from_tuples(tree: Sequence[Any]) -> Node:
    name, format, children, length, addresses, metadata, *rest = tree
    return Node(name, format, tuple(map(from_tuples, children)), length, tuple(addresses), tuple(metadata), *rest)


class Memory:
    """The base of an array that lies in someone else's memory, which `owner` keeps."""

    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__ = interface
        self.owner = owner


def array_at(
    address: int, dtype: DTypeLike, shape: tuple[int, ...], owner: object = None, writable: bool = False
) -> Array:
    if 0 in shape:
        return np.empty(shape, dtype)
    interface = {"version": 3, "data": (address, not writable), "shape": shape, "typestr": np.dtype(dtype).str}
    return np.asarray(Memory(interface, owner))


def offsets_of(counts: Any) -> Array:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, dtype=np.int64, out=offsets[1:])
    return offsets


def with_buffers(name: str, format: str, length: int, *buffers: Array, children: tuple[Node, ...] = ()) -> Node:
    return Node(name, format, children, length, (0, *(one.ctypes.data for one in buffers)), owner=buffers)


def unusable(name: str, length: int, why: str) -> Node:
    """A field that is an obstacle only to a job that asks for it."""
    return Node(name, "n", (), length, (), (("vesper.unusable", why),), length)


def fixed_list(name: str, length: int, size: int, items: Node) -> Node:
    return Node(name, f"+w:{size}", (items._replace(name="item"),), length)


def numbers(name: str, values: Array, copy: bool = False) -> Node:
    """Further dimensions become lists of fixed size."""
    if values.ndim > 1:
        inner = values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
        return fixed_list(name, len(values), values.shape[1], numbers(name, inner, copy))
    if values.dtype.kind == "M":
        times = numbers(name, values.astype("M8[ns]").view(np.int64))
        return with_nulls(times._replace(format="tsn:"), np.isnat(values))
    dtype = np.dtype(np.uint8) if values.dtype.kind == "b" else values.dtype.newbyteorder("=")
    if dtype not in FORMATS:
        return unusable(name, len(values), f"has the type {values.dtype}")
    plain = np.array(values, dtype, order="C") if copy else np.require(values, dtype, ["C", "A"])
    return with_buffers(name, FORMATS[dtype], len(plain), plain)


def lists(name: str, offsets: Array, items: Node) -> Node:
    return with_buffers(name, "+L", len(offsets) - 1, offsets, children=(items._replace(name="item"),))


def strings(name: str, offsets: Array, data: Array) -> Node:
    if offsets[-1] < 2**31:
        return with_buffers(name, "u", len(offsets) - 1, offsets.astype(np.int32), data)
    return with_buffers(name, "U", len(offsets) - 1, offsets, data)


def record(name: str, fields: Iterable[Node], length: int | None = None) -> Node:
    children = tuple(fields)
    for other in children[1:]:
        if other.length != children[0].length:
            raise DataError(
                f'the arrays of a batch must be equally long, but "{children[0].name}" has {children[0].length} '
                f'entries and "{other.name}" has {other.length}.'
            )
    return Node(name, "+s", children, children[0].length if children else length or 0)


def with_nulls(node: Node, is_missing: Array) -> Node:
    """The library refuses them if the job reads the field."""
    count = int(np.count_nonzero(is_missing))
    if not count or not node.addresses:
        return node
    bits = np.packbits(~is_missing, bitorder="little")
    return node._replace(addresses=(bits.ctypes.data, *node.addresses[1:]), null_count=count, owner=(node.owner, bits))
