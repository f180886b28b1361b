"""How large a model is, and roughly how much memory it takes, without building it."""

from model_core.config import JobConfig, ModelConfig
from model_core.nn.model import weight_shapes

MAX_PARAMETERS = 10**9
WEIGHT_COPIES = 4  # in sampling: for PyTorch and two sessions of ONNX Runtime


def count_parameters(config: ModelConfig, vocabulary_size: int) -> int:
    return sum(shape.numel() for shape in weight_shapes(config, vocabulary_size).values())


def sampling_bytes(config: ModelConfig, vocabulary_size: int) -> int:
    """The weights, and one text's cache and attention."""
    cache = 4 * config.layers * config.slots * max(config.width, config.heads * config.head_size)
    attention = 3 * config.heads * config.context * config.slots
    return 4 * (WEIGHT_COPIES * count_parameters(config, vocabulary_size) + cache + attention)


def training_bytes(config: JobConfig, vocabulary_size: int, rows: int) -> int:
    """Weights, gradients and the optimizer's state, and what so many rows keep for backward."""
    model = config.model
    layer = 12 * model.width + 5 * model.ff_width + 3 * model.heads * model.slots
    tokens = model.context * (model.layers * layer + 3 * vocabulary_size)
    remembered = 4 * model.layers * (model.slots - model.context) * model.width
    row = config.training.unroll * (tokens + remembered)
    return 4 * (5 * count_parameters(model, vocabulary_size) + rows * row)


def gigabytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"
