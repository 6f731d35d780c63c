"""The numbers that GGUF uses for tensor types, as ggml defines them."""

# For each: what a file made mostly of this type is called, and a block's elements and bytes.
TENSOR_TYPES: dict[int, tuple[str | None, int, int]] = {
    0: ("F32", 1, 4),
    1: ("F16", 1, 2),
    2: ("Q4_0", 32, 18),
    3: ("Q4_1", 32, 20),
    4: ("MXFP4", 32, 17),  # Ollama's number for it, before ggml assigned 39
    6: ("Q5_0", 32, 22),
    7: ("Q5_1", 32, 24),
    8: ("Q8_0", 32, 34),
    9: (None, 32, 36),  # Q8_1
    10: ("Q2_K", 256, 84),
    11: ("Q3_K_M", 256, 110),
    12: ("Q4_K_M", 256, 144),
    13: ("Q5_K_M", 256, 176),
    14: ("Q6_K", 256, 210),
    15: (None, 256, 292),  # Q8_K
    16: ("IQ2_XXS", 256, 66),
    17: ("IQ2_XS", 256, 74),
    18: ("IQ3_XXS", 256, 98),
    19: ("IQ1_S", 256, 50),
    20: ("IQ4_NL", 32, 18),
    21: ("IQ3_S", 256, 110),
    22: ("IQ2_S", 256, 82),
    23: ("IQ4_XS", 256, 136),
    24: (None, 1, 1),  # I8
    25: (None, 1, 2),  # I16
    26: (None, 1, 4),  # I32
    27: (None, 1, 8),  # I64
    28: (None, 1, 8),  # F64
    29: ("IQ1_M", 256, 56),
    30: ("BF16", 1, 2),
    34: ("TQ1_0", 256, 54),
    35: ("TQ2_0", 256, 66),
    39: ("MXFP4", 32, 17),
    40: ("NVFP4", 64, 36),
    41: ("Q1_0", 128, 18),
    42: ("Q2_0", 64, 18),
    43: ("F8_E4M3", 1, 1),
}
