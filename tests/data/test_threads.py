import threading

import numpy as np
import pytest

from resizelab.data import ahead, decode_chunks
from resizelab.progress import Reporter
from resizelab.readers import Sample


def test_decoders_use_their_share_of_the_cores_though_torch_has_one_thread(monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 1)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    size, together = (1024, 1024), threading.Barrier(4, timeout=10)

    def read(source):
        together.wait()
        return np.zeros((*size, 3), np.uint8)

    samples = [Sample(str(index), b"", "a") for index in range(4)]
    assert len(list(decode_chunks(samples, read, size, size, Reporter(False), ""))) == 4


@pytest.mark.parametrize("cores, processes, threads", [(64, 8, 8), (2, 8, 1), (128, 1, 16)])
def test_the_processes_of_a_machine_divide_its_cores(monkeypatch, cores, processes, threads):
    monkeypatch.setattr(ahead, "core_count", lambda: cores)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes))
    assert ahead.loader_threads() == threads
