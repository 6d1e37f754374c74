"""Sends messages between processes as JSON and raw arrays, never as pickles.

A message is two little-endian 32-bit lengths, then that much JSON and that many bytes of arrays.
The JSON is `[body as JSON text, [[dtype, shape], ...]]`; the body names arrays by position.
"""

import json
import math
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import numpy as np

from ..errors import Diverged, EnvError, RunError, UserError


def split_arrays(tree: Any, arrays: list[Any]) -> Any:
    """Moves the array-likes in `tree` to `arrays`, and returns the tree with their positions."""
    if isinstance(tree, np.generic):
        return tree.item()
    if hasattr(tree, "__array__"):
        arrays.append(tree)
        return {"$array": len(arrays) - 1}
    if isinstance(tree, dict):
        return {key: split_arrays(value, arrays) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [split_arrays(value, arrays) for value in tree]
    return tree


def array_hook(array_at: Callable[[int], np.ndarray]) -> Callable[[dict[str, Any]], Any]:
    """Returns an `object_hook` for `json.loads` that puts the arrays back."""
    return lambda node: array_at(node["$array"]) if "$array" in node else node


LENGTHS = struct.Struct("<II")
LARGEST_MESSAGE = 64 * 2**20  # bytes in a whole message from a socket
LARGEST_TEXT = 2**20  # bytes of JSON in such a message
DTYPES = ("<f4", "<f8", "<i8", "|u1")


class BadMessage(ConnectionError):
    """The other side does not speak this protocol."""


def error_message(error: UserError | RunError) -> dict[str, str]:
    return {"error": str(error), "kind": type(error).__name__}


def raise_if_error(message: dict[str, Any]) -> None:
    if "error" in message:
        kinds = {kind.__name__: kind for kind in (UserError, EnvError, Diverged)}
        raise kinds.get(message["kind"], RunError)(message["error"])


def encoded(body: Any) -> bytes:
    arrays: list[np.ndarray] = []
    skeleton = json.dumps(split_arrays(body, arrays))
    text = json.dumps([skeleton, [(array.dtype.str, array.shape) for array in arrays]]).encode()
    data = b"".join(array.tobytes() for array in arrays)
    return LENGTHS.pack(len(text), len(data)) + text + data


class Channel:
    def __init__(self, reader: IO[bytes], writer: IO[bytes], own: bool = False) -> None:
        """The other end of an `own` channel is a process of this run, and has no limits."""
        self.reader = reader
        self.writer = writer
        self.own = own

    def send(self, body: Any) -> None:
        self.write(encoded(body))

    def write(self, message: bytes) -> None:
        self.writer.write(message)
        self.writer.flush()

    def receive(self, limit: int = LARGEST_MESSAGE, text_limit: int = LARGEST_TEXT) -> Any:
        text_length, data_length = LENGTHS.unpack(self.read(LENGTHS.size))
        is_too_long = text_length + data_length > limit or text_length > text_limit
        if is_too_long and not self.own:
            raise BadMessage(f"a message of {text_length + data_length} bytes is over the limit")
        text = self.read(text_length)
        data = self.read(data_length)
        try:
            skeleton, layouts = json.loads(text)
            arrays = []
            offset = 0
            for dtype, shape in layouts:
                if dtype not in DTYPES and not self.own:
                    raise ValueError(f"arrays of {dtype!r} are not allowed")
                has_valid_sizes = all(type(size) is int and 0 <= size < 2**32 for size in shape)
                if not has_valid_sizes or len(shape) > 8:
                    raise ValueError("an array has an impossible shape")
                arrays.append(np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape))
                offset += arrays[-1].nbytes
            return json.loads(skeleton, object_hook=array_hook(arrays.__getitem__))
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise BadMessage(f"a malformed message arrived ({error})") from None

    def read(self, count: int) -> bytes:
        data = self.reader.read(count)
        if len(data) < count:
            raise ConnectionError("the connection was closed")
        return data

    def close(self) -> None:
        for stream in (self.writer, self.reader):
            with suppress(OSError):
                stream.close()
