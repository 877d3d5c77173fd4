"""Keyword arguments as the library's options."""

from collections.abc import Iterable, Mapping, Sequence

Shapes = Mapping[str, Sequence[int]]


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(_text, value))
    return str(value)


def settings(**values: object) -> list[str]:
    """Leaves out those that are None."""
    return [f"{key}={_text(value)}" for key, value in values.items() if value is not None]


def shape_options(shapes: Shapes) -> list[str]:
    return [f"shape={name}={'x'.join(map(str, shape))}" for name, shape in shapes.items() if len(shape) > 0]


def precision_options(precision: str, keep_f32: Iterable[str]) -> list[str]:
    layers = [keep_f32] if isinstance(keep_f32, str) else keep_f32
    return [f"precision={precision}", *(f"keep_f32={layer}" for layer in layers)]
