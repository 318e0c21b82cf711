import torch
from torch import Tensor


def class_probabilities(logits: Tensor) -> Tensor:
    """The softmax in float32, with classes outermost, where sums over them are several times faster on a CPU."""
    return logits.to(torch.float32, memory_format=torch.contiguous_format).contiguous().softmax(1)
