"""The bounds-checked build, for tests. TORSOR_CHECK_BOUNDS=1 turns it on.

An address then carries a tag in its top 16 bits, which arithmetic on it keeps. Every read and write looks up the
tag's extent first. One that falls outside is noted and sent to a harmless place, and the kernel's call then raises.
"""

from __future__ import annotations

import collections
import ctypes
import os
import threading
import weakref
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from torsor.jit.graph import Index, Kind, convert, record

ENABLED = os.environ.get("TORSOR_CHECK_BOUNDS") == "1"

_TAG_SHIFT = 48
_HOST_TAGS = 2**15  # the tags above are those of local arrays, and hold their size in bytes
LOCAL_ALIGNMENT = 2**15  # of a local array whose address is taken, so that any address in it tells where it starts
SYMBOL = "torsor_extents"

# [tag] = (first byte, end). The rows after the last tag are the fault, and the place where stray accesses go.
_extents = np.zeros((_HOST_TAGS + 8, 2), np.int64)
_fault = _extents[_HOST_TAGS]
_tags: dict[tuple[int, int], int] = {}
_free_tags = collections.deque(range(1, _HOST_TAGS) if ENABLED else ())
_lock = threading.RLock()
TABLE_ADDRESS = _extents.ctypes.data

CHECKS = f"""@{SYMBOL} = external global i64
define internal ptr @checked(ptr %tagged, i64 %bytes) noinline nounwind {{ \
%whole = ptrtoint ptr %tagged to i64 \
%tag = lshr i64 %whole, {_TAG_SHIFT} \
%start = and i64 %whole, {2**_TAG_SHIFT - 1} \
%stop = add i64 %start, %bytes \
%row = and i64 %tag, {_HOST_TAGS - 1} \
%extent = getelementptr [2 x i64], ptr @{SYMBOL}, i64 %row \
%listed.first = load volatile i64, ptr %extent \
%end.place = getelementptr i64, ptr %extent, i64 1 \
%listed.end = load volatile i64, ptr %end.place \
%local.first = and i64 %start, {-LOCAL_ALIGNMENT} \
%local.end = add i64 %local.first, %row \
%is.local = icmp uge i64 %tag, {_HOST_TAGS} \
%first = select i1 %is.local, i64 %local.first, i64 %listed.first \
%end = select i1 %is.local, i64 %local.end, i64 %listed.end \
%is.after = icmp uge i64 %start, %first \
%is.before = icmp ule i64 %stop, %end \
%is.inside = and i1 %is.after, %is.before \
br i1 %is.inside, label %inside, label %outside \
inside: %plain = inttoptr i64 %start to ptr ret ptr %plain \
outside: %offset = sub i64 %start, %first %size = sub i64 %end, %first call void @fault(i64 %offset, i64 %size) \
ret ptr getelementptr ([2 x i64], ptr @{SYMBOL}, i64 {_HOST_TAGS + 2}) }}
define internal i64 @within(i64 %index, i64 %count) noinline nounwind {{ \
%is.inside = icmp ult i64 %index, %count \
br i1 %is.inside, label %inside, label %outside \
inside: ret i64 %index \
outside: call void @fault(i64 %index, i64 %count) ret i64 0 }}
define internal void @fault(i64 %place, i64 %size) noinline nounwind {{ \
store volatile i64 %place, ptr getelementptr ([2 x i64], ptr @{SYMBOL}, i64 {_HOST_TAGS}, i64 0) \
%mark = add i64 %size, 1 \
store volatile i64 %mark, ptr getelementptr ([2 x i64], ptr @{SYMBOL}, i64 {_HOST_TAGS}, i64 1) \
ret void }}"""


class OutOfBounds(SystemError):
    """A fault of Torsor's own, so it is no `TorsorError`."""


def address(memory: NDArray[Any] | ctypes.Structure, before: int = 0) -> int:
    """Where an array or a structure starts, for a kernel, which may also reach so many bytes `before` it."""
    start = memory.ctypes.data if isinstance(memory, np.ndarray) else ctypes.addressof(memory)
    if not ENABLED:
        return start
    owner: object
    if isinstance(memory, np.ndarray):
        end, owner = byte_bounds(memory)[1] if memory.size else start, memory if memory.base is None else memory.base
    else:
        end, owner = start + ctypes.sizeof(memory), memory
    extent = start - before, end
    with _lock:
        if extent not in _tags:
            _tags[extent] = _free_tags.popleft()
            _extents[_tags[extent]] = extent
            weakref.finalize(owner, _forget, extent)
        return start | _tags[extent] << _TAG_SHIFT


def _forget(extent: tuple[int, int]) -> None:
    """Any later use of the freed memory is then outside."""
    with _lock:
        _extents[_tags[extent]] = 0
        _free_tags.append(_tags.pop(extent))


def local_tag(size: int) -> int:
    """What to add to the address of a local array of `size` bytes, as a signed word."""
    assert size < LOCAL_ALIGNMENT
    return ((_HOST_TAGS + size) << _TAG_SHIFT) - 2**64


def within(index: Index, count: Index) -> Index:
    """`index`, which the checked build requires to be from 0 to `count` - 1."""
    if not ENABLED:
        return index
    return record("within", Kind.INDEX, (convert(index, Kind.INDEX), convert(count, Kind.INDEX)))


def require_no_fault() -> None:
    place, mark = _fault.tolist()
    if mark:
        _fault[:] = 0
        raise OutOfBounds(f"A kernel reached for place {place} of {mark - 1}, counted in rows or in bytes.")
