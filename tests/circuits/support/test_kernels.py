import importlib.util
import sys

import numba
import pytest

SOURCE = """from circuits.support.kernels import inlined, kernel
@inlined
def inner(): return {}
@kernel
def outer(): return inner()
"""


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Imports the kernels afresh. Gives the result, and whether it came from the disk."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")

    def call(value):
        path = tmp_path / "sample.py"
        path.write_text(SOURCE.format(value))
        spec = importlib.util.spec_from_file_location("sample", path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "sample", module)
        spec.loader.exec_module(module)
        return module.outer(), bool(module.outer.stats.cache_hits)

    return call


def test_a_cached_kernel_follows_a_change_to_one_that_it_calls(call):
    assert [call(1), call(22), call(1)] == [(1, False), (22, False), (1, True)]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:500] + bytes([content[500] ^ 1]) + content[501:],
    ],
)
def test_a_damaged_file_costs_one_compilation(call, tmp_path, damage):
    call(7)
    [path] = tmp_path.rglob("*.nbc")
    path.write_bytes(damage(path.read_bytes()))
    assert [call(7), call(7)] == [(7, False), (7, True)]


def test_a_file_that_can_be_neither_read_nor_written_costs_a_compilation(call, tmp_path):
    call(7)
    [path] = tmp_path.rglob("*.nbc")
    path.unlink()
    path.mkdir()
    assert call(7) == (7, False)


def test_a_kernel_compiled_for_a_stated_signature_is_cached(call):
    call(7)
    outer = sys.modules["sample"].kernel(sys.modules["sample"].outer.py_func)
    outer.compile(numba.int64())
    assert outer() == 7
