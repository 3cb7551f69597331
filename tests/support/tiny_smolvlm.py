"""Build a tiny folder with SmolVLM's architecture and tiling, and random weights."""

from pathlib import Path

import torch
import transformers
from transformers.convert_slow_tokenizer import bytes_to_unicode

TEMPLATE = (
    "{% for message in messages %}{{ message['role'] | capitalize }}: {% for part in message['content'] %}"
    "{{ '<image>' if part['type'] == 'image' else part['text'] }}{% endfor %}<end_of_utterance>\n{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}"
)


def build(out: Path) -> Path:
    vocab = {letter: byte for byte, letter in bytes_to_unicode().items()}
    tokenizer = transformers.GPT2Tokenizer(vocab=vocab, merges=[], eos_token="<end_of_utterance>")
    images = transformers.Idefics3ImageProcessorPil(
        size={"longest_edge": 2048}, max_image_size={"longest_edge": 512}
    )
    processor = transformers.Idefics3Processor(images, tokenizer, image_seq_len=16, chat_template=TEMPLATE)
    processor.save_pretrained(out)
    layers = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    layers["initializer_range"] = 0.2  # Large, so that a wrong position or tile changes the logprobs.
    config = transformers.Idefics3Config(
        text_config=layers | {"model_type": "llama", "vocab_size": len(tokenizer), "num_key_value_heads": 1},
        vision_config=layers | {"image_size": 512, "patch_size": 32},
        scale_factor=4,
        image_token_id=processor.image_token_id,
        pad_token_id=0,
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config)
    model.generation_config.eos_token_id = tokenizer.eos_token_id
    model.to(torch.bfloat16).save_pretrained(out)
    return out
