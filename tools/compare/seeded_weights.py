"""Weights with which an untrained network gives detections that depend on the photo."""

from collections.abc import Callable, Sequence

import torch


def calibrate_norms(network: torch.nn.Module, images: torch.Tensor) -> None:
    """Gives each batch normalisation the statistics of these images, without which the signal dies out."""
    network.eval()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.reset_running_stats()
            module.momentum = None
            module.train()
    with torch.no_grad():
        network(images)
    network.eval()


def shift_logits(layers: Sequence[torch.nn.Module], run: Callable[[], object], count: int, threshold: float) -> None:
    """Shifts the biases of the layers that give class logits, so that `count` of a run's exceed the threshold."""
    logits: list[torch.Tensor] = []
    hooks = [layer.register_forward_hook(lambda _, __, output: logits.append(output.flatten())) for layer in layers]
    with torch.no_grad():
        for layer in layers:
            layer.bias.zero_()
            layer.weight.mul_(3)  # Spreads the scores, so that few are near a tie.
        run()
        shift = torch.logit(torch.tensor(threshold)) - torch.cat(logits).topk(count).values[-1]
        for layer in layers:
            layer.bias.add_(shift)
    for hook in hooks:
        hook.remove()
