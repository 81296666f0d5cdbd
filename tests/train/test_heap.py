import platform
from pathlib import Path

import pytest
import torch

from resizelab.train.heap import keeping_freed_memory

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")

BLOCK = 128 << 20


def resident_bytes():
    import resource  # not on Windows

    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def freed_by_deleting_a_block():
    block = torch.ones(BLOCK, dtype=torch.uint8)
    before = resident_bytes()
    del block
    return before - resident_bytes()


def test_memory_is_kept_only_while_a_cpu_trains():
    with pytest.raises(KeyboardInterrupt), keeping_freed_memory(torch.device("cpu")):
        freed, held = freed_by_deleting_a_block(), resident_bytes()
        raise KeyboardInterrupt
    assert freed < BLOCK / 2 < held - resident_bytes()
    assert freed_by_deleting_a_block() > BLOCK / 2
    with keeping_freed_memory(torch.device("meta")):
        assert freed_by_deleting_a_block() > BLOCK / 2
