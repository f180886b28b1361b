"""nanoGPT's two recipes for Tiny Shakespeare, in stock PyTorch: GPT-2 blocks without biases."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Recipe(NamedTuple):
    layers: int
    heads: int
    width: int
    context: int
    batch: int
    steps: int
    dropout: float


CPU = Recipe(layers=4, heads=4, width=128, context=64, batch=12, steps=2000, dropout=0)
GPU = Recipe(layers=6, heads=6, width=384, context=256, batch=64, steps=5000, dropout=0.2)


class Layer(nn.Module):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe, width = recipe, recipe.width
        self.norms = nn.ModuleList(nn.LayerNorm(width, bias=False) for _ in range(2))
        sizes = (1, 3), (1, 1), (1, 4), (4, 1)
        self.qkv, self.out, self.up, self.down = (
            nn.Linear(a * width, b * width, bias=False) for a, b in sizes
        )
        self.drop = nn.Dropout(recipe.dropout)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.norms[0](x)).chunk(3, -1)
        heads = (part.unflatten(-1, (self.recipe.heads, -1)).transpose(1, 2) for part in qkv)
        mixed = F.scaled_dot_product_attention(
            *heads, None, self.recipe.dropout * self.training, is_causal=True
        )
        x = x + self.drop(self.out(mixed.transpose(1, 2).flatten(2)))
        return x + self.drop(self.down(F.gelu(self.up(self.norms[1](x)))))


class Gpt(nn.Module):
    def __init__(self, recipe: Recipe, vocabulary_size: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.empty(vocabulary_size, recipe.width))
        self.places = nn.Parameter(torch.empty(recipe.context, recipe.width))
        layers = (Layer(recipe) for _ in range(recipe.layers))
        norm = nn.LayerNorm(recipe.width, bias=False)
        self.body = nn.Sequential(nn.Dropout(recipe.dropout), *layers, norm)
        for name, weight in self.named_parameters():
            if weight.ndim == 2:
                residual = name.endswith(("out.weight", "down.weight"))
                nn.init.normal_(weight, std=0.02 / math.sqrt(2 * recipe.layers if residual else 1))

    def forward(self, windows: Tensor) -> Tensor:
        logits = self.body(F.embedding(windows[:, :-1], self.table) + self.places) @ self.table.T
        return F.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def train(text: str, recipe: Recipe, device: str, every: int) -> Iterator[tuple[float, float]]:
    """Seconds of steps so far, and the loss over the last tenth, at every so many steps."""
    torch.manual_seed(0)
    alphabet = {character: id for id, character in enumerate(sorted(set(text)))}
    ids, cut = torch.tensor([alphabet[c] for c in text], device=device), len(text) * 9 // 10
    windows = ids[:cut].unfold(0, recipe.context + 1, 1)
    held_out = ids[cut:].unfold(0, recipe.context + 1, recipe.context)
    gpu, model = device == "cuda", Gpt(recipe, len(alphabet)).to(device)
    forward = torch.compile(model) if gpu else model
    groups = [
        {"params": [w for w in model.parameters() if w.ndim == ndim], "weight_decay": decay}
        for ndim, decay in ((2, 0.1), (1, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=gpu)

    seconds, began = 0.0, time.perf_counter()
    for step in range(1, recipe.steps + 1):
        cosine = (1 + math.cos(math.pi * max(step - 100, 0) / (recipe.steps - 100))) / 2
        for group in optimizer.param_groups:
            group["lr"] = min(step / 100, 1) * (1e-4 + 9e-4 * cosine)
        with torch.autocast(device, torch.bfloat16, enabled=gpu):
            loss = forward(windows[torch.randint(len(windows), (recipe.batch,), device=device)])
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        if step % every == 0:
            loss.item()  # waits for the device
            seconds += time.perf_counter() - began
            with torch.no_grad():
                total = sum(model.eval()(part).item() * len(part) for part in held_out.split(64))
            yield seconds, total / len(held_out)
            model.train()
            began = time.perf_counter()
