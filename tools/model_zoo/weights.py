"""Seeded weights under which every layer of an untrained network matters."""

import torch


def _set_statistics(norm: torch.nn.BatchNorm2d, inputs: tuple[torch.Tensor, ...]) -> None:
    channels = inputs[0].transpose(0, 1).flatten(1)
    norm.running_mean.copy_(channels.mean(1))
    # The floor keeps a channel that hardly varies from magnifying its rounding errors.
    norm.running_var.copy_(channels.var(1, correction=0) + 0.1 * channels.square().mean())


@torch.no_grad()  # type: ignore[untyped-decorator]
def enliven(model: torch.nn.Module, images: torch.Tensor) -> None:
    """Replaces the zeros and tiny factors that training starts from, and fits batch normalisations to `images`."""
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1 and not parameter.any():
            parameter.normal_(std=0.02)
        elif parameter.ndim == 4 and parameter[0].numel() > 1 and parameter.requires_grad:
            parameter.normal_(std=parameter[0].numel() ** -0.5)
        elif parameter.ndim == 1 and name.endswith("bias"):
            # Detectors start with scores near zero.
            parameter.clamp_(min=-1.5).add_(torch.randn_like(parameter), alpha=0.02)
        elif parameter.ndim == 1 and parameter.abs().max() < 1e-3:
            parameter.uniform_(0.1, 0.3)
    norms = [module for module in model.modules() if hasattr(module, "running_var")]
    for norm in norms:
        # With activations centred on zero, a deep random network is chaotic: any two runtimes would disagree.
        norm.weight.mul_(torch.empty_like(norm.weight).uniform_(0.4, 0.6))
        norm.bias.add_(norm.weight)
    hooks = [norm.register_forward_pre_hook(_set_statistics) for norm in norms]
    model.eval()(images)
    for hook in hooks:
        hook.remove()
