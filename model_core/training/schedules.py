from model_core.config import TrainingConfig

DECAYING_SHARE = 0.7
FIRST_BATCH_SHARE = 0.25


def learning_rate(config: TrainingConfig, step: int, progress: float) -> float:
    """The rate of `step`, counted from 1, when `progress` of the budget is spent.

    Every schedule rises linearly to `config.learning_rate` over the warm-up.
    """
    warmup = max(config.warmup_steps, 1)
    factor = min(step / warmup, 1)
    if config.schedule == "noam":
        factor = min(factor, (warmup / step) ** 0.5)
    if config.schedule == "linear_decay":
        factor *= min((1 - progress) / DECAYING_SHARE, 1)
    return config.learning_rate * factor


def batch_size(config: TrainingConfig, progress: float) -> int:
    """Early on, many small steps teach more than a few large ones."""
    if progress >= config.batch_ramp:
        return config.batch_size
    share = FIRST_BATCH_SHARE + (1 - FIRST_BATCH_SHARE) * progress / config.batch_ramp
    return max(round(config.batch_size * share / config.devices), 1) * config.devices
