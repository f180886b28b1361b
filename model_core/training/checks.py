"""Refusing a job that could not train, before it is queued."""

from model_core.checkpoint import Header
from model_core.config import Fields, Hardware, JobConfig, Preset
from model_core.errors import InputError
from model_core.sizes import MAX_PARAMETERS, count_parameters, gigabytes, training_bytes
from model_core.text.vocabulary import Vocabulary

MAX_STEP_CHARACTERS = 2**20


def tunable(base: Header) -> list[str]:
    """The fields that fine-tuning may change, since no weight depends on them."""
    has_position_tables = base.config.model.positions == "relative"
    return ["dropout", "ngram_dropout", *([] if has_position_tables else ["context"])]


def check_fine_tuning(base: Header, preset: Preset | None, model: Fields) -> None:
    if preset not in (None, base.config.preset):
        raise InputError(
            f"Fine-tuning keeps the checkpoint's preset, '{base.config.preset}'.", "preset"
        )
    for name, value in model.items():
        if name not in tunable(base) and value != getattr(base.config.model, name):
            raise InputError(
                f"Fine-tuning keeps the checkpoint's {name}; it can change only "
                f"{', '.join(tunable(base))}.",
                f"model.{name}",
            )


def check_job(config: JobConfig, vocabulary: Vocabulary) -> None:
    model, training = config.model, config.training
    vocabulary.require_known(training.sample_prompt, "training.sample_prompt")
    if training.unroll > 1 and not model.has_memory:
        raise InputError("Only a model with memory can unroll several segments.", "training.unroll")
    if training.batch_ramp and model.has_memory:
        raise InputError("A model with memory keeps its batch size.", "training.batch_ramp")
    if training.compile and model.has_memory:
        raise InputError("A model with memory cannot be compiled.", "training.compile")
    if training.batch_size % training.devices:
        raise InputError("batch_size must be a multiple of devices.", "training.batch_size")
    if model.uses_bptt and training.unroll < (needed := model.memory // model.context + 2):
        raise InputError(
            f"'bptt' needs an unroll of at least {needed} segments, so that a slot is made and "
            "then read within one step.",
            "training.unroll",
        )
    if training.batch_size * training.unroll * model.context > MAX_STEP_CHARACTERS:
        raise InputError(
            f"batch_size x context x unroll can be at most {MAX_STEP_CHARACTERS:,} characters.",
            "training.batch_size",
        )
    if (parameters := count_parameters(model, vocabulary.size)) > MAX_PARAMETERS:
        raise InputError(
            f"The model has {parameters:,} parameters; the limit is {MAX_PARAMETERS:,}.", "model"
        )


def check_memory(config: JobConfig, vocabulary: Vocabulary, hardware: Hardware) -> None:
    # A GPU that runs short takes fewer rows at a time; a process that does is killed.
    rows = config.training.batch_size if hardware.kind == "cpu" else 1
    if (needed := training_bytes(config, vocabulary.size, rows)) > hardware.memory:
        raise InputError(
            f"The job needs about {gigabytes(needed)} of memory, and the worker has "
            f"{gigabytes(hardware.memory)}. Try a smaller model or batch_size.",
            "model",
        )
