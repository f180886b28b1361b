from model_core.config import TrainingConfig

DECAYING_SHARE = 0.7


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
