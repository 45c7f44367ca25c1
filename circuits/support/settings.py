"""The seed and the limits in force, set for a block of code by `configured`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from hashlib import blake2b
from zlib import crc32

import numpy as np

from circuits.support.errors import InputError


@dataclass(frozen=True)
class Settings:
    """Each `max_name` is raised by the command's option `--max-name`."""

    seed: int = 0
    threads: int = os.cpu_count() or 1
    max_nesting: int = 200
    max_call_depth: int = 1_000_000
    max_steps: int = 10_000_000_000
    max_memory: int = 100_000_000
    max_gates: int = 50_000_000
    max_bits: int = 1 << 26
    max_width: int = 22


_current = ContextVar("settings", default=Settings())  # noqa: B039 (frozen, so safe to share)


def settings() -> Settings:
    return _current.get()


@contextmanager
def configured(**changes: int | None) -> Iterator[None]:
    """Change settings for this thread within a `with` block; None leaves one as it is."""
    given = {name: value for name, value in changes.items() if value is not None}
    for name, value in given.items():
        least = 1 if name == "threads" else 0
        if not isinstance(value, int | np.integer) or value < least:
            raise InputError(f"{name} must be an integer of at least {least}, not {value!r}")
    token = _current.set(replace(settings(), **given))
    try:
        yield
    finally:
        _current.reset(token)


def past_limit(limit: str, cause: str) -> str:
    """The message for `cause`, which passed the setting named `limit`."""
    option = "--" + limit.replace("_", "-")
    return f"{cause}: the limit is {getattr(settings(), limit):,}; raise it with {option}"


def digest_of(*parts: object) -> int:
    """A 64-bit hash of buffers, texts and numbers, to pass to `random_source` as a draw."""
    state = blake2b(digest_size=8)
    for part in parts:
        state.update(part if isinstance(part, bytes | memoryview) else f"{part};".encode())
    return int.from_bytes(state.digest())


def random_source(purpose: str, *draw: int) -> np.random.Generator:
    """A generator fixed by the seed, and independent of those for other purposes and draws."""
    return np.random.default_rng([settings().seed, crc32(purpose.encode()), *draw])
