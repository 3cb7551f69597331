"""Converts the tiny Qwen2.5-VL to the two GGUF files that llama-server loads, beside its folder."""

import json
import re

import gguf
from safetensors.torch import load_file

VISION_NAMES = {
    "blocks": "v.blk",
    "attn.proj": "attn_out",
    "norm1": "ln1",
    "norm2": "ln2",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
    "merger.ln_q": "v.post_ln",
    "merger.mlp": "mm",
}


def convert(folder):
    config = json.loads((folder / "config.json").read_text())
    weights = {
        re.sub(r"^(model\.)?(language_model\.)?", "", name): tensor.float().numpy()
        for name, tensor in load_file(folder / "model.safetensors").items()
    }
    vision = {n.removeprefix("visual."): weights.pop(n) for n in list(weights) if n.startswith("visual.")}
    for writer in (
        language_file(folder, config["text_config"], weights),
        vision_file(folder, config["vision_config"], vision),
    ):
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def language_file(folder, config, weights):
    writer = gguf.GGUFWriter(f"{folder}.gguf", "qwen2vl")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_parameters"]["rope_theta"])
    writer.add_rope_dimension_sections([*config["rope_parameters"]["mrope_section"], 0])
    add_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN2VL, config["num_hidden_layers"])
    for name, tensor in weights.items():
        full_name = name if name.startswith("lm_head") else f"model.{name}"
        writer.add_tensor(names.get_name(full_name, try_suffixes=(".weight", ".bias")), tensor)
    return writer


def add_tokenizer(writer, folder, config):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = dict.fromkeys(tokens, gguf.TokenType.NORMAL)
    kinds |= {token["id"]: gguf.TokenType.CONTROL for token in tokenizer["added_tokens"]}
    numbers = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list([tokens.get(number, f"[PAD{number}]") for number in numbers])
    writer.add_token_types([kinds.get(number, gguf.TokenType.UNUSED) for number in numbers])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template((folder / "chat_template.jinja").read_text())


def vision_file(folder, config, weights):
    writer = gguf.GGUFWriter(f"{folder}.mmproj.gguf", "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("qwen2.5vl_merger")
    writer.add_vision_use_silu(True)
    writer.add_vision_projection_dim(config["out_hidden_size"])
    writer.add_vision_image_size(560)
    writer.add_vision_patch_size(config["patch_size"])
    writer.add_vision_embedding_length(config["hidden_size"])
    writer.add_vision_feed_forward_length(config["intermediate_size"])
    writer.add_vision_block_count(config["depth"])
    writer.add_vision_head_count(config["num_heads"])
    writer.add_vision_n_wa_pattern(config["fullatt_block_indexes"][0] + 1)
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_image_mean([0.4815, 0.4578, 0.4082])
    writer.add_vision_image_std([0.2686, 0.2613, 0.2758])
    for name, tensor in weights.items():
        for theirs, ours in VISION_NAMES.items():
            name = name.replace(theirs, ours)
        if "patch_embed" in name:  # One tensor for each of the two video frames in a patch.
            writer.add_tensor("v.patch_embd.weight", tensor[:, :, 0].copy())
            writer.add_tensor("v.patch_embd.weight.1", tensor[:, :, 1].copy())
        elif "attn.qkv" in name:
            for letter, part in zip("qkv", tensor.reshape(3, -1, *tensor.shape[1:]), strict=True):
                writer.add_tensor(name.replace("attn.qkv", f"attn_{letter}"), part.copy())
        else:
            writer.add_tensor(name, tensor)
    return writer
