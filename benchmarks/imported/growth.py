"""A decoder's graph at several sizes, to show how compilation grows."""

from pathlib import Path

import onnx
from onnx import compose, helper


def decoder(copies: int, folder: Path) -> Path:
    """SmolLM2's graph, made narrow so that weights do not count. Each copy feeds the next."""
    single, path = folder / "narrow.onnx", folder / f"narrow_x{copies}.onnx"
    if not single.exists():
        from transformers import AutoConfig, AutoModelForCausalLM

        from examples.generate import MODEL, export

        sizes = {"hidden_size": 72, "head_dim": 8, "intermediate_size": 96, "vocab_size": 1000}
        config = AutoConfig.from_pretrained(MODEL, **sizes, dtype="float32")
        export(AutoModelForCausalLM.from_config(config), single)
    if not path.exists():
        model = onnx.load(single)
        original = helper.make_graph([], "", [], [])
        original.CopyFrom(model.graph)
        graph = model.graph
        for number in range(1, copies):
            logits = graph.output[-len(original.output)].name
            copy = compose.add_prefix_graph(original, f"{number}/")
            ids, *others = copy.input
            graph.node.append(helper.make_node("ArgMax", [logits], [ids.name], axis=-1, keepdims=0))
            graph.node.extend(copy.node)
            graph.initializer.extend(copy.initializer)
            graph.input.extend(others)
            graph.output.extend(copy.output)
        onnx.save(model, path)
    return path
