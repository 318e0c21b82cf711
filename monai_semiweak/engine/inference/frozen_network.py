"""A network made ready to predict."""

import copy

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from monai_semiweak.engine.precision import channels_last


def freeze[Module: nn.Module](network: Module, device: torch.device | str) -> Module:
    """A copy on the device, in evaluation mode, with batch norm folded into the convolutions."""
    return channels_last(_fold_batch_norm(copy.deepcopy(network).eval()), torch.device(device))


def _fold_batch_norm[Module: nn.Module](network: Module) -> Module:
    for block in [module for module in network.modules() if type(module) is nn.Sequential]:
        for position, (first, second) in enumerate(zip(list(block), list(block)[1:])):
            if isinstance(first, nn.Conv2d | nn.Conv3d) and isinstance(second, nn.BatchNorm2d | nn.BatchNorm3d):
                block[position], block[position + 1] = fuse_conv_bn_eval(first, second), nn.Identity()
    return network
