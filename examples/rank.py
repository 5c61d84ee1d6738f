"""Rank sentences by how close their meaning is to a query, with MiniLM compiled from minilm.fg.

pip install ".[examples]"
python examples/rank.py "How do I speed up my model?" "Fuse its kernels." "It rained all day."
"""

from pathlib import Path

import click
import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import fusec

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@click.command()
@click.argument("query")
@click.argument("sentences", nargs=-1, required=True)
def main(query: str, sentences: tuple[str, ...]) -> None:
    """Print SENTENCES with their cosine similarity to QUERY, the closest first."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()  # Only to the longest sentence: a new length compiles nothing.
    encodings = tokenizer.encode_batch([query, *sentences])
    ids = np.array([encoding.ids for encoding in encodings], np.int64)
    mask = np.array([encoding.attention_mask for encoding in encodings], bool)

    weights = hf_hub_download(MODEL, "model.safetensors")
    minilm = fusec.compile(Path(__file__).with_name("minilm.fg"), weights=weights)
    _, embeddings = minilm(ids, mask)

    similarities = embeddings[1:] @ embeddings[0]
    for position in np.argsort(-similarities):
        print(f"{similarities[position]:6.3f}  {sentences[position]}")


if __name__ == "__main__":
    main()
