import threading
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import MagicMock

import torch

from monai_semiweak.engine.training.prefetch import batches_from


def test_batches_for_a_gpu_are_drawn_aside_and_come_in_order(monkeypatch):
    if not torch.cuda.is_available():
        for name in "Stream", "stream", "current_stream":
            monkeypatch.setattr(torch.cuda, name, MagicMock())

    def draw(step):
        return SimpleNamespace(step=step, thread=threading.current_thread(), targets=SimpleNamespace())

    with closing(batches_from(5, draw, torch.device("cuda"))) as batches:
        drawn = [next(batches) for _ in range(6)]
    assert [batch.step for batch in drawn] == list(range(5, 11))
    assert not any(batch.thread.is_alive() for batch in drawn)
