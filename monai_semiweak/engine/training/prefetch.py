"""Batches that are drawn while the GPU is busy with earlier ones."""

import itertools
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor

import torch

from monai_semiweak.data.patches.batch import Batch

AHEAD = 2


def batches_from(first_step: int, draw: Callable[[int], Batch], device: torch.device) -> Generator[Batch, None, None]:
    """`draw` for each step in turn. On a CPU nothing is drawn ahead, since every core is training."""
    steps = itertools.count(first_step)
    if device.type != "cuda":
        yield from map(draw, steps)
        return

    # On a stream of their own, uploads and augmentation never wait for a step, nor a step for the next upload.
    stream = torch.cuda.Stream(device)

    def draw_aside(step: int) -> tuple[Batch, torch.cuda.Event]:
        with torch.cuda.stream(stream):
            return draw(step), stream.record_event()

    with ThreadPoolExecutor(AHEAD) as pool:
        pending = deque(pool.submit(draw_aside, step) for step in itertools.islice(steps, AHEAD))
        for step in steps:
            batch, ready = pending.popleft().result()
            pending.append(pool.submit(draw_aside, step))
            training = torch.cuda.current_stream(device)
            training.wait_event(ready)
            for value in (*vars(batch).values(), *vars(batch.targets).values()):
                if isinstance(value, torch.Tensor) and value.is_cuda:
                    value.record_stream(training)  # Or its memory could go to a later batch while it is in use.
            yield batch
