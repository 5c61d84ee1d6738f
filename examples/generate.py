"""Chat with SmolLM2, exported to ONNX with a KV cache. One compilation serves every step.

pip install ".[examples]" torch transformers
python examples/generate.py "What does a compiler do?"
"""

import warnings
from pathlib import Path

import click
import numpy as np
from platformdirs import user_cache_path

import fusec

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def export(model, path: Path) -> None:
    """Writes a decoder as a graph from tokens and a cache, to logits and a longer cache."""
    import torch
    from transformers import DynamicCache

    class Step(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, ids, mask, positions, *past):
            cache = DynamicCache(config=model.config)
            for layer in range(len(past) // 2):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            logits = self.model(ids, mask, positions, past_key_values=cache, use_cache=True).logits
            return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    config = model.config
    names = [f"{n}.{part}" for n in range(config.num_hidden_layers) for part in ("key", "value")]
    tokens, cached = {0: "batch", 1: "seq"}, {0: "batch", 2: "past"}
    inputs = {
        "input_ids": (torch.ones(2, 3, dtype=torch.long), tokens),
        "attention_mask": (torch.ones(2, 8, dtype=torch.long), {0: "batch", 1: "total"}),
        "position_ids": (torch.arange(5, 8).repeat(2, 1), tokens),
        **{
            f"past.{name}": (torch.zeros(2, config.num_key_value_heads, 5, config.head_dim), cached)
            for name in names
        },
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".part")
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Step().eval(),
            tuple(example for example, _ in inputs.values()),
            unfinished,
            input_names=list(inputs),
            output_names=["logits", *(f"present.{name}" for name in names)],
            dynamic_axes={name: axes for name, (_, axes) in inputs.items()},
            dynamo=False,
        )
    unfinished.replace(path)


def generate(step: fusec.Executable, prompt: list[int], count: int, end: int) -> list[int]:
    """The likeliest next token, again and again. The cache starts with a length of zero."""
    cache = [np.zeros((1, x.shape[1], 0, x.shape[3]), x.dtype) for x in step.inputs[3:]]
    tokens, fresh = list(prompt), prompt
    while len(tokens) < len(prompt) + count and fresh != [end]:
        positions = np.arange(len(tokens) - len(fresh), len(tokens))
        mask = np.ones((1, len(tokens)), np.int64)
        logits, *cache = step(np.array([fresh]), mask, positions[None], *cache)
        fresh = [int(logits[0, -1].argmax())]
        tokens += fresh
    return tokens[len(prompt) :]


@click.command()
@click.argument("question")
@click.option("--tokens", "count", type=click.IntRange(1), default=60, help="The most to generate.")
@click.option("--check", is_flag=True, help="Fail unless PyTorch generates the same text.")
@click.option(
    "--onnx",
    "path",
    type=click.Path(dir_okay=False, path_type=Path),
    default=user_cache_path("fusec-examples") / "smollm2.onnx",
    help="Where the exported model is kept.",
)
def main(question: str, count: int, check: bool, path: Path) -> None:
    """Print the model's answer to QUESTION."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    def original():
        return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

    if not path.exists():
        click.echo(f"exporting to {path}", err=True)
        export(original(), path)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    chat = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]

    answer = generate(fusec.compile(path), prompt, count, tokenizer.eos_token_id)
    click.echo(tokenizer.decode(answer, skip_special_tokens=True))

    if check:
        ids = torch.tensor([prompt])
        theirs = original().generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, do_sample=False
        )
        if (theirs := theirs[0, len(prompt) :].tolist()) != answer:
            raise click.ClickException(f"PyTorch says: {tokenizer.decode(theirs)}")
        click.echo(f"PyTorch generates the same {len(answer)} tokens", err=True)


if __name__ == "__main__":
    main()
