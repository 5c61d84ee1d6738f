"""Convolutions, their gradients, and pools."""

from math import inf, nan

from tests.e2e.case import EXACT, Case, among, sizes, sprinkled, uniform, weight, whole

BATCHES = sizes(n=[1, 0, 3])
NORM = """fn norm(x, name) {
  scale, bias, mean, var = [weight("{name}.{part}") for part in ["s", "b", "m", "v"]]
  return batch_norm(x, scale, bias, mean, var)
}
"""


def norm_weights(name, channels):
    variance = weight(channels, make=uniform(0.5, 2))
    return {f"{name}.{part}": weight(channels) for part in "sbm"} | {f"{name}.v": variance}


def conv(name, x, w, options="", runs=BATCHES, function="conv"):
    source = f'graph g(x: f32[{x}]) {{ return {function}(x, weight("w"), {options}) }}'
    return Case(name, source, weights={"w": weight(*w)}, runs=runs)


def conv_transpose(*arguments, **options):
    return conv(*arguments, **options, function="conv_transpose")


def gradients(name, x, w, dy, options):
    source = f"""graph g(x: f32[{x}], w: f32[{w}], dy: f32[{dy}]) {{
      return conv_grad_input(dy, w, x.shape, {options}), conv_grad_weight(x, dy, w.shape, {options})
    }}"""
    return Case(name, source, runs=BATCHES)


CASES = [
    conv(
        "conv_1d",
        "n, 5, m",
        (7, 5, 4),
        "stride=3, padding=2, dilation=2",
        sizes(n=[1, 2, 1], m=[3, 20, 301]),
    ),
    conv("conv_3x3", "n, 19, 9, 11", (21, 19, 3, 3), "padding=1"),
    conv("conv_on_all_threads", "1, 72, 28, 29", (40, 72, 3, 3), "padding=1", [{}]),
    conv("winograd_ragged", "n, 64, 13, 14", (70, 64, 3, 3), "padding=1"),
    conv(
        "winograd_of_any_picture",
        "1, 64, h, w",
        (64, 64, 3, 3),
        runs=sizes(h=[3, 20, 7], w=[3, 33, 50]),
    ),
    conv("winograd_5x5", "1, 48, 19, 17", (64, 48, 5, 5), "padding=2", [{}]),
    conv("winograd_3d", "1, 64, 5, 12, 13", (64, 64, 3, 3, 3), "padding=1", [{}]),
    conv("winograd_1d_grouped", "2, 384, 250", (384, 192, 3), "padding=1, groups=2", [{}]),
    Case(
        "winograd_keeps_nan_and_infinity_in_place",
        """graph g(x: f32[2, 64, 14, 30]) {
          y = conv(x, weight("w"), padding=1)
          return y, conv(x[:1] * 0.5, weight("spoilt"), padding=1)
        }""",
        inputs={"x": sprinkled(nan, inf, -inf, share=0.0003)},
        weights={
            "w": weight(64, 64, 3, 3),
            "spoilt": weight(64, 64, 3, 3, make=lambda *at: sprinkled(inf, share=1e-4)(*at) / 24),
        },
    ),
    conv("conv_1x1_strided", "n, 16, 7, 8", (32, 16, 1, 1), "stride=2"),
    conv(
        "conv_of_any_picture",
        "n, 3, h, w",
        (16, 3, 7, 7),
        "stride=2, padding=3",
        sizes(n=[1, 2, 1], h=[1, 9, 32], w=[1, 14, 37]),
    ),
    conv(
        "conv_uneven",
        "n, 4, 10, 9",
        (5, 4, 2, 3),
        "stride=[1, 2], padding=[[0, 3], [4, 1]], dilation=[3, 1]",
    ),
    conv("conv_grouped", "n, 6, 8, 7", (15, 2, 3, 3), "padding=1, groups=3"),
    conv("conv_depthwise", "n, 19, 9, 18", (19, 1, 3, 3), "padding=1, groups=19"),
    conv("conv_depthwise_doubled", "n, 5, 11, 9", (10, 1, 5, 5), "stride=2, padding=2, groups=5"),
    conv("conv_3d", "n, 3, 5, 6, 7", (9, 3, 3, 2, 3), "stride=[1, 2, 1], padding=1"),
    conv_transpose(
        "conv_transpose_1d", "n, 3, m", (3, 5, 2), "stride=3", sizes(n=[1, 2], m=[1, 13])
    ),
    conv_transpose(
        "conv_transpose_2d",
        "n, 6, 5, 7",
        (6, 4, 3, 4),
        "stride=2, padding=1, output_padding=[1, 0], dilation=[1, 2], groups=2",
    ),
    conv_transpose("conv_transpose_3d", "n, 2, 3, 4, 3", (2, 3, 2, 2, 2), "stride=2"),
    gradients("gradients_1d", "n, 4, 17", "4, 1, 3", "n, 4, 13", "dilation=2, groups=4"),
    gradients("gradients_2d", "n, 6, 10, 9", "18, 3, 3, 3", "n, 18, 5, 5", "2, 1, groups=2"),
    gradients("gradients_3d", "n, 2, 4, 5, 6", "3, 2, 2, 3, 1", "n, 3, 3, 3, 6", "stride=1"),
    Case(
        "conv_in_other_types",
        """graph g(x: f32[2, 5, 6, 7], w: f32[9, 5, 3, 3], b: f32[9]) {
          return (conv(cast(x, f16), cast(w, f16), cast(b, f16), padding=1),
                  conv(cast(x, f64), cast(w, f64)), conv(cast(x, i32), cast(w, i32), stride=2))
        }""",
        EXACT,
        inputs=dict.fromkeys("xwb", whole()),
    ),
    Case(
        "conv_pads_after_its_prologue",
        """graph g(x: f32[1, 3, 6, 7]) {
          w, border = weight("w"), [[0, 0], [0, 0], [1, 2], [2, 0]]
          return (conv(exp(x), w, padding=1), conv(pad(x + 1, border), w, padding=1),
                  conv(pad(x, border, value=1), w))
        }""",
        weights={"w": weight(4, 3, 3, 3)},
    ),
    Case(
        "conv_norm_relu",
        NORM
        + """graph g(x: f32[n, 8, 7, 7]) {
          return relu(norm(conv(x, weight("w"), weight("b"), padding=1, groups=2), "bn"))
        }""",
        weights={"w": weight(12, 4, 3, 3), "b": weight(12)} | norm_weights("bn", 12),
        runs=BATCHES,
    ),
    Case(
        "conv_transpose_norm_spelled_out",
        """fn channels(name) { return weight("bn.{name}")[:, None] }

        graph g(x: f32[2, 4, 9]) {
          y = conv_transpose(x, weight("w"), stride=2, groups=2)
          return (y - channels("m")) / sqrt(channels("v") + 1e-5) * channels("s") + channels("b")
        }""",
        weights={"w": weight(4, 3, 3)} | norm_weights("bn", 6),
    ),
    Case(
        "residual_network",
        NORM
        + """graph g(x: f32[n, 3, 20, 20]) {
          x = max_pool(relu(conv(x, weight("stem"), padding=1)), 3, stride=2, padding=1)
          y = relu(norm(conv(x, weight("a"), stride=2, padding=1), "a"))
          x = relu(norm(conv(y, weight("b"), padding=1), "b") + conv(x, weight("skip"), stride=2))
          return x, mean(x, axis=[2, 3]) @ weight("fc").T
        }""",
        weights={
            "stem": weight(16, 3, 3, 3),
            "a": weight(24, 16, 3, 3),
            "b": weight(24, 24, 3, 3),
            "skip": weight(24, 16, 1, 1),
            "fc": weight(10, 24),
        }
        | norm_weights("a", 24)
        | norm_weights("b", 24),
        runs=BATCHES,
    ),
    Case(
        "decoder_block",
        """graph g(x: f32[n, 32, 6, 7], skip: f32[n, 32, 12, 7]) {
          y = conv(x, weight("a"), padding=1)
          groups = reshape(y, [n, 8, 168])
          y = silu(reshape(layer_norm(groups), y.shape))
          y = take(conv(y, weight("a"), padding=1), arange(12) // 2, axis=2)
          return conv(concat([y, skip], axis=1), weight("b"), padding=1)
        }""",
        weights={"a": weight(32, 32, 3, 3), "b": weight(5, 64, 3, 3)},
        runs=BATCHES,
    ),
    Case(
        "separable_of_any_picture",
        """graph g(x: f32[n, 3, h, w]) {
          y = conv(relu(conv(x, weight("a"))), weight("b"), padding=1, groups=32)
          return conv(conv(relu(y), weight("c")), weight("d"), stride=2)
        }""",
        weights={
            "a": weight(32, 3, 1, 1),
            "b": weight(32, 1, 3, 3),
            "c": weight(16, 32, 1, 1),
            "d": weight(24, 16, 1, 1),
        },
        runs=sizes(n=[1, 2, 1], h=[1, 9, 30], w=[1, 7, 29]),
    ),
    Case(
        "max_pools",
        """graph g(x: f32[2, 3, h, w], i: i8[1, 2, 4, 5, 6]) {
          return (max_pool(x, 2), max_pool(x, 3, stride=2, padding=1, ceil_mode=true),
                  max_pool(x[:, :, 0], 2, stride=1, dilation=2), max_pool(i, 3, 1, padding=1))
        }""",
        EXACT,
        inputs={"x": sprinkled(nan, -inf, share=0.03), "i": among(-128, -100, -3)},
        runs=sizes(h=[2, 9], w=[3, 38]),
    ),
    Case(
        "average_pools",
        """graph g(x: f32[n, 5, 9, 20]) {
          return (avg_pool(x, 2), avg_pool(x, 3, stride=1, padding=1),
                  avg_pool(x, [3, 4], stride=2, padding=1, count_include_pad=false))
        }""",
        runs=BATCHES,
    ),
]
