"""A tiny random model of each family that people train, saved in the layout of that family's real checkpoints."""

import json

import torch
import transformers

from tests import tiny

_TEXT = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "head_dim": 32}
_TEXT |= {"num_key_value_heads": 1, "max_position_embeddings": 512, "initializer_range": 0.05}
_TEXT |= {"vocab_size": len(tiny.tokenizer()), "eos_token_id": tiny.END, "bos_token_id": None, "pad_token_id": None}
_LLAMA_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
}
_LINEAR = {f"linear_{part}_head_dim": 32 for part in ("key", "value")} | {
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
_QWEN_ROPE = {"rope_type": "default", "rope_theta": 1e6, "partial_rotary_factor": 0.5, "mrope_section": [3, 3, 2]}
_TOWER = {"hidden_size": 32, "intermediate_size": 32}
TIED = {"tie_word_embeddings": True}
FAMILIES = {
    "qwen2.5": ("qwen2", _TEXT | TIED),
    "qwen3": ("qwen3", _TEXT | TIED),
    "qwen3-moe": ("qwen3_moe", _TEXT | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64}),
    "qwen3.5": (
        "qwen3_5",
        TIED
        | {
            "text_config": _TEXT
            | TIED
            | _LINEAR
            | {"layer_types": ["linear_attention", "full_attention"], "rope_parameters": _QWEN_ROPE},
            "vision_config": _TOWER | {"depth": 1, "num_heads": 2, "out_hidden_size": 64},
        },
    ),
    "llama3.2": ("llama", _TEXT | TIED | {"rope_parameters": _LLAMA_ROPE | {"original_max_position_embeddings": 64}}),
    "gemma3-text": (
        "gemma3_text",
        _TEXT | {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]},
    ),
    "gemma3": (
        "gemma3",
        {
            "text_config": _TEXT | {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]},
            "vision_config": _TOWER | {"num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32},
            "mm_tokens_per_image": 4,
        },
    ),
    "mixtral": ("mixtral", _TEXT | {"num_local_experts": 4, "num_experts_per_tok": 2}),
}


def save(name, folder):
    kind, settings = FAMILIES[name]
    has_tower = "vision_config" in settings
    torch.manual_seed(0)
    maker = transformers.AutoModelForImageTextToText if has_tower else transformers.AutoModelForCausalLM
    maker.from_config(transformers.AutoConfig.for_model(kind, **json.loads(json.dumps(settings)))).save_pretrained(
        folder
    )
    tiny.tokenizer().save_pretrained(folder)
    if has_tower:
        (folder / "preprocessor_config.json").write_text("{}")
    return folder
