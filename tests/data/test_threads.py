import threading

import numpy as np
import pytest
import torch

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


@pytest.mark.parametrize(
    "device, torch_threads, waits", [("cpu", 2, True), ("cpu", 1, False), ("meta", 2, False)]
)
def test_decoders_rest_only_while_a_network_needs_their_cores(monkeypatch, device, torch_threads, waits):
    monkeypatch.setattr("torch.get_num_threads", lambda: torch_threads)
    monkeypatch.setattr(ahead, "core_count", lambda: 2)
    size, is_in_use, overlaps = (1024, 1024), threading.Event(), []

    def read(image):
        if image.source == b"1":  # the second image waits a while to see the first one in use
            overlaps.append(is_in_use.wait(0.2 if waits else 10))
        return np.full((*size, 3), int(image.source), np.uint8)

    samples, levels = [Sample(str(index), b"%d" % index, "a") for index in range(7)], []
    for chunk in decode_chunks(samples, read, size, size, Reporter(False), "", torch.device(device)):
        is_in_use.set()
        levels.append(chunk.pixels.max())
    assert levels == list(range(7))
    assert overlaps == [not waits]


@pytest.mark.parametrize("cores, processes, threads", [(64, 8, 8), (2, 8, 1), (128, 1, 16)])
def test_the_processes_of_a_machine_divide_its_cores(monkeypatch, cores, processes, threads):
    monkeypatch.setattr(ahead, "core_count", lambda: cores)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes))
    assert ahead.loader_threads() == threads
