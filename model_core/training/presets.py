"""From a preset and a few overrides to the complete configuration of a job."""

from typing import NamedTuple

from model_core.checkpoint import Header
from model_core.config import (
    BUDGETS,
    LEARNED_COMPRESSIONS,
    Fields,
    Hardware,
    JobConfig,
    ModelConfig,
    Preset,
    TrainingConfig,
)
from model_core.errors import InputError
from model_core.text.characters import normalise
from model_core.text.corpus import Corpus
from model_core.text.vocabulary import RARE_ID, Vocabulary
from model_core.training.checks import check_fine_tuning, check_job, check_memory, tunable
from model_core.training.recipe import Plan, auto_context

DEFAULT_SECONDS = 60
BPTT_UNROLL = 4


class Reference(NamedTuple):
    model: Fields
    training: Fields


GLU = Reference(
    model={
        "layers": 6,
        "width": 512,
        "heads": 8,
        "context": 128,
        "ff_width": 2048,
        "feed_forward": "glu",
        "dropout": 0.1,
        "positions": "sinusoidal",
    },
    training={
        "batch_size": 32,
        "schedule": "noam",
        "warmup_steps": 2000,
        "clip_norm": 0.5,
        "metrics_every": 10,
        "sample_every": 100,
        "sample_chars": 25,
    },
)
COMPRESSIVE = Reference(
    model={
        "layers": 6,
        "width": 128,
        "heads": 4,
        "context": 8,
        "ff_width": 256,
        "feed_forward": "relu",
        "positions": "relative",
        "attention_bias": "value_output",
        "memory": 8,
        "compressed_memory": 128,
    },
    training={
        "batch_size": 32,
        "schedule": "constant",
        "warmup_steps": 2000,
        "learning_rate": 2.5e-4,
    },
)
XL = Reference(COMPRESSIVE.model | {"compressed_memory": 0}, COMPRESSIVE.training)
REFERENCES = {"glu": GLU, "xl": XL, "compressive": COMPRESSIVE}
GLU_PROMPT = "It is"


def resolve(
    corpus: Corpus,
    preset: Preset | None = None,
    model: Fields | None = None,
    training: Fields | None = None,
    base: Header | None = None,
    hardware: Hardware | None = None,
) -> JobConfig:
    """`model` and `training` override single fields. `base` is a checkpoint to fine-tune."""
    model, training = model or {}, training or {}
    if not any(training.get(budget) is not None for budget in BUDGETS):
        training = training | {"seconds": DEFAULT_SECONDS}
    if base:
        check_fine_tuning(base, preset, model)
        preset, inherited = base.config.preset, base.config.model.model_dump()
        if preset == "auto" and "context" in tunable(base):
            inherited["context"] = max(
                inherited["context"], auto_context(corpus, inherited["width"])
            )
        model = inherited | model
    preset = preset or "auto"
    vocabulary = Vocabulary.of(corpus.summary, base.vocabulary if base else None)

    plan = Plan(corpus, vocabulary.size, training, hardware)
    shape = plan.model(model) if preset == "auto" else REFERENCES[preset].model
    if model.get("compression", "conv") not in LEARNED_COMPRESSIONS:
        shape = shape | {"compression_loss": "none"}
    model_config = ModelConfig.checked(shape | model, "model")
    unused = [name for name in model if name.startswith("compression")]
    if unused and not model_config.compressed_memory and "compressed_memory" not in model:
        raise InputError(
            f"{unused[0]} would do nothing: preset '{preset}' has no compressed memory. "
            "Use preset 'compressive', or set compressed_memory.",
            f"model.{unused[0]}",
        )

    recipe = plan.training(model_config) if preset == "auto" else dict(REFERENCES[preset].training)
    if preset == "glu":
        # The peak of width^-0.5 * min(t^-0.5, t * warmup^-1.5).
        warmup = (recipe | training)["warmup_steps"] or 1
        recipe["learning_rate"] = (model_config.width * warmup) ** -0.5
        recipe["sample_prompt"] = "" if RARE_ID in vocabulary.encode(GLU_PROMPT) else GLU_PROMPT
    if model_config.uses_bptt:
        recipe["unroll"] = BPTT_UNROLL
    if "sample_prompt" in training:
        training = training | {"sample_prompt": normalise(training["sample_prompt"])}
    training_config = TrainingConfig.checked(recipe | training, "training")

    config = JobConfig(preset=preset, model=model_config, training=training_config)
    check_job(config, vocabulary)
    if hardware:
        check_memory(config, vocabulary, hardware)
    return config
