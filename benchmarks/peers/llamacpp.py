"""llama.cpp in-process, on random weights of a given shape. Runs in the peers' environment.

Usage: python llamacpp.py LAYERS WIDTH HEADS FF_WIDTH STREAMS PROMPT LENGTH
Prints the characters a second of its best number format, thread count and attention kernel.
"""

import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
import llama_cpp as llama
import numpy as np

VOCABULARY = 67
SECONDS = 0.7


def write_model(
    path: Path, layers: int, width: int, heads: int, ff_width: int, dtype: type
) -> None:
    writer, random = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    writer.add_context_length(256)
    writer.add_embedding_length(width)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(ff_width)
    writer.add_head_count(heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("none")
    block = {f"attn_{name}": (width, width) for name in ("q", "k", "v", "output")} | {
        "ffn_gate": (ff_width, width),
        "ffn_up": (ff_width, width),
        "ffn_down": (width, ff_width),
        "attn_norm": (width,),
        "ffn_norm": (width,),
    }
    shapes = {f"blk.{n}.{name}": shape for n in range(layers) for name, shape in block.items()}
    shapes |= dict.fromkeys(["token_embd", "output"], (VOCABULARY, width)) | {
        "output_norm": (width,)
    }
    for name, shape in shapes.items():
        values = random.normal(0, 0.05, shape).astype(dtype if len(shape) == 2 else np.float32)
        writer.add_tensor(f"{name}.weight", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def speed(model: object, threads: int, flash: int, streams: int, prompt: int, length: int) -> float:
    options = llama.llama_context_default_params()
    options.n_ctx, options.n_seq_max, options.flash_attn_type = 256 * streams, streams, flash
    options.n_threads = options.n_threads_batch = threads
    context = llama.llama_init_from_model(model, options)
    batch = llama.llama_batch_init(streams * prompt, 0, 1)
    tokens, positions = (
        np.ctypeslib.as_array(p, (streams * prompt,)) for p in (batch.token, batch.pos)
    )

    def arrange(count: int) -> None:
        batch.n_tokens = streams * count
        for index in range(batch.n_tokens):
            batch.seq_id[index][0], batch.pos[index] = divmod(index, count)
            batch.n_seq_id[index], batch.logits[index] = 1, index % count == count - 1

    def write() -> None:
        llama.llama_memory_clear(llama.llama_get_memory(context), False)
        arrange(prompt)
        tokens[:] = 5
        for step in range(length):
            if llama.llama_decode(context, batch):
                raise RuntimeError("llama_decode failed")
            logits = np.ctypeslib.as_array(llama.llama_get_logits(context), (streams, VOCABULARY))
            if not step:
                arrange(1)
            tokens[:streams], positions[:streams] = logits.argmax(-1), prompt + step

    began, rounds = time.perf_counter(), 0
    while time.perf_counter() - began < SECONDS:
        write()
        rounds += 1
    seconds = time.perf_counter() - began
    llama.llama_batch_free(batch)
    llama.llama_free(context)
    return rounds * streams * length / seconds


def main() -> None:
    numbers, found = list(map(int, sys.argv[1:])), []
    llama.llama_backend_init()
    for dtype in (np.float32, np.float16):
        with TemporaryDirectory() as folder:
            write_model(path := Path(folder, "model.gguf"), *numbers[:4], dtype)
            model = llama.llama_model_load_from_file(
                bytes(path), llama.llama_model_default_params()
            )
            found += [speed(model, *how, *numbers[4:]) for how in product((1, 2), (0, 1))]
            llama.llama_model_free(model)
    print(max(found))


if __name__ == "__main__":
    main()
