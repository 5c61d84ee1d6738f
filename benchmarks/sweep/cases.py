"""The shapes. None is a kernel row of the main table."""

from benchmarks.sweep.case import conv, matmul, matmul_transposed

MATMULS = [
    matmul("tiny", (4, 16), (16, 8)),
    matmul("tiny_inputs", (17, 33), (33, 9), constant=False),
    matmul("small", (64, 64), (64, 64)),
    matmul("odd", (127, 255), (255, 129)),
    matmul("odd_inputs", (509, 251), (251, 383), constant=False),
    matmul("square_inputs", (512, 512), (512, 512), constant=False),
    matmul("large", (1536, 2048), (2048, 1024)),
    matmul("large_inputs", (1025, 1023), (1023, 1027), constant=False),
    matmul("few_rows", (7, 1024), (1024, 4096)),
    matmul("few_rows_inputs", (16, 2048), (2048, 1000), constant=False),
    matmul("few_columns", (8192, 256), (256, 10)),
    matmul("shallow", (2048, 8), (8, 1024)),
    matmul("deep", (32, 16384), (16384, 48), constant=False),
    matmul("vector", (1, 768), (768, 3072)),
    matmul("vector_large", (1, 4096), (4096, 4096)),
    matmul("vector_inputs", (1, 2048), (2048, 2048), constant=False),
    matmul("by_vector", (3001, 1000), (1000,), constant=False),
    matmul("batched", (12, 197, 64), (12, 64, 197), constant=False),
    matmul("batched_tiny", (512, 8, 16), (512, 16, 8), constant=False),
    matmul("batched_vector", (32, 1, 300), (32, 300, 64), constant=False),
    matmul("batched_shared", (8, 50, 512), (512, 200)),
    matmul_transposed("transposed", (300, 768), (500, 768)),
]

CONVOLUTIONS = [
    conv("1x1", (1, 256, 28, 28), 128, (1, 1)),
    conv("1x1_deep", (1, 2048, 7, 7), 512, (1, 1)),
    conv("1x1_narrow", (1, 16, 112, 112), 96, (1, 1)),
    conv("1x1_strided", (1, 256, 56, 56), 512, (1, 1), stride=2),
    conv("3x3_tiny", (1, 8, 8, 8), 8, (3, 3)),
    conv("3x3_odd", (1, 37, 45, 31), 53, (3, 3)),
    conv("3x3_deep", (1, 512, 7, 7), 512, (3, 3)),
    conv("3x3_batched", (8, 128, 14, 14), 128, (3, 3)),
    conv("3x3_large", (1, 32, 256, 256), 32, (3, 3)),
    conv("3x3_unpadded", (2, 48, 30, 30), 96, (3, 3), padded=False),
    conv("3x3_first", (1, 3, 224, 224), 32, (3, 3), stride=2),
    conv("3x3_last", (1, 64, 128, 128), 3, (3, 3)),
    conv("3x3_strided", (1, 128, 56, 56), 128, (3, 3), stride=2),
    conv("3x3_dilated", (1, 128, 33, 33), 128, (3, 3), dilation=4),
    conv("3x3_grouped", (1, 256, 28, 28), 256, (3, 3), groups=32),
    conv("5x5", (1, 48, 35, 35), 64, (5, 5)),
    conv("7x7_first", (1, 3, 224, 224), 64, (7, 7), stride=2),
    conv("1x7", (1, 128, 17, 17), 192, (1, 7)),
    conv("patches", (1, 3, 224, 224), 384, (16, 16), stride=16, padded=False),
    conv("depthwise_3x3_strided", (1, 96, 112, 112), 96, (3, 3), stride=2, groups=96),
    conv("depthwise_5x5", (1, 672, 14, 14), 672, (5, 5), groups=672),
    conv("depthwise_7x7", (1, 96, 56, 56), 96, (7, 7), groups=96),
    conv("1d", (1, 80, 3000), 384, (3,)),
    conv("1d_first", (1, 1, 16000), 512, (10,), stride=5, padded=False),
    conv("1d_dilated", (1, 64, 2048), 64, (7,), dilation=3),
    conv("1d_depthwise", (1, 256, 500), 256, (31,), groups=256),
]

CASES = [*MATMULS, *CONVOLUTIONS]
