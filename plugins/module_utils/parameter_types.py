"""The parameters of a model, from `Options` and `Runner` in api/types.go of Ollama 0.24 to 0.40.

Ollama stores any name and value. It then ignores an unknown name, and a wrong type fails every
request. The core's file of this name is a link to this one.
"""

_WHOLE = (
    *("draft_num_predict", "main_gpu", "num_batch", "num_ctx", "num_gpu", "num_keep"),
    *("num_predict", "num_thread", "repeat_last_n", "seed", "top_k"),
)
_DECIMAL = (
    *("frequency_penalty", "min_p", "presence_penalty", "repeat_penalty"),
    *("temperature", "top_p", "typical_p"),
)
PARAMETER_TYPES: dict[str, type] = {
    **dict.fromkeys(_WHOLE, int),
    **dict.fromkeys(_DECIMAL, float),
    "stop": list,
    "use_mmap": bool,
}
LARGEST_NUMBER = 2**53  # It keeps every number as a 64-bit float, which would round a larger one.
