import ctypes

import pytest
from numba import types

from resizelab._kernels.cpu import loading
from resizelab._kernels.cpu.simd import pointer


def double(address):
    pointer(address, types.int64)[0] *= 2


def double_or_raise(address):
    if address == 1:
        raise ValueError
    pointer(address, types.int64)[0] *= 2


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Load and check a kernel as a new process would, and say whether it had to be compiled."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))

    def compiles(body):
        monkeypatch.setattr(loading, "_kernels", {})
        asked, value = [], ctypes.c_int64(21)
        loading.load_kernel("double", lambda: asked.append(body) or body).ctypes(ctypes.addressof(value))
        assert value.value == 42
        return bool(asked)

    return compiles


def test_a_kernel_is_compiled_once_and_again_if_its_file_is_damaged(compiles, tmp_path):
    assert [compiles(double), compiles(double)] == [True, False]
    (path,) = tmp_path.rglob("*.kernel")
    path.write_bytes(path.read_bytes()[:-9])
    assert [compiles(double), compiles(double)] == [True, False]


def test_code_from_another_build_is_not_run_under_this_ones_name(compiles, tmp_path, monkeypatch):
    compiles(double)
    (path,) = tmp_path.rglob("*.kernel")
    path.rename(path.with_name("double-other.kernel"))
    monkeypatch.setattr(loading, "_BUILD", "other")
    assert compiles(double)


def test_with_nowhere_to_write_each_process_compiles(compiles, tmp_path):
    (tmp_path / "resizelab").touch()  # in the way of the folder, which stops even root
    assert [compiles(double), compiles(double)] == [True, True]


def test_code_that_needs_numbas_runtime_is_never_cached(compiles, tmp_path):
    assert compiles(double_or_raise)
    assert not list(tmp_path.rglob("*.kernel"))
