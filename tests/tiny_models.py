"""Randomly initialised Hugging Face models, a few kilobytes each, saved in folders."""

import json

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

SIZES = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}


def save(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return str(folder)


def vision(folder, kind="Dinov2Model", config=None):
    network = getattr(transformers, kind)
    config = network.config_class(**config or SIZES | {"image_size": 32, "patch_size": 8})
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    save(folder, network(config))
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return str(folder)


def whisper(folder):
    """It says only the words `a` to `h`, whatever it hears."""
    marks = ["endoftext", "startoftranscript", "en", "translate", "transcribe", "startoflm"]
    marks = [f"<|{mark}|>" for mark in (*marks, "startofprev", "nospeech", "notimestamps")]
    ids = {token: n for n, token in enumerate([*(f"Ġ{letter}" for letter in "abcdefgh"), *marks])}
    tokenizer = transformers.WhisperTokenizer(ids, [], additional_special_tokens=marks[1:])
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 16}
    special = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 8)
    special["decoder_start_token_id"] = 9
    config = transformers.WhisperConfig(
        vocab_size=len(ids),
        d_model=16,
        max_target_positions=14,
        begin_suppress_tokens=None,
        **{f"{part}_{key}": n for part in ("encoder", "decoder") for key, n in sizes.items()},
        **special,
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = transformers.WhisperForConditionalGeneration(config)
    network.generation_config = transformers.GenerationConfig(
        alignment_heads=[[1, 0]],
        is_multilingual=False,
        no_timestamps_token_id=len(ids) - 1,
        suppress_tokens=list(range(8, len(ids))),
        **special,
    )
    return save(folder, network, tokenizer, transformers.WhisperFeatureExtractor())


SMALL = {
    **dict.fromkeys(["hidden_size", "d_model", "n_embd", "dim", "embedding_size"], 16),
    **dict.fromkeys(["intermediate_size", "d_ff", "d_inner", "ffn_dim", "hidden_dim"], 16),
    **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim", "pooler_hidden_size"], 16),
    **dict.fromkeys(["decoder_layers", "num_decoder_layers"], 1),
    **dict.fromkeys(["num_attention_heads", "n_head", "n_heads", "num_heads"], 2),
    **dict.fromkeys(["num_key_value_heads", "encoder_attention_heads"], 2),
    **dict.fromkeys(["head_dim", "d_head", "d_kv", "word_embed_proj_dim"], 8),
    "decoder_attention_heads": 2,
    "vocab_size": 64,
    "pad_token_id": 0,
    "image_size": 32,
}
DEPTHS = ["num_hidden_layers", "n_layer", "n_layers", "num_layers", "encoder_layers"]


def shrunk(config, layers):
    inner = {k: shrunk(v, layers) for k, v in config.items() if k.endswith("_config") and v}
    sizes = SMALL | dict.fromkeys(DEPTHS, layers)
    return inner | {key: size for key, size in sizes.items() if config.get(key) is not None}


def save_tiny(kind, saved_as=None, layers=1):
    """Write a random network and a tokenizer to a folder named `kind`. Returns the network."""
    config = transformers.AutoConfig.for_model
    build = getattr(transformers, saved_as) if saved_as else transformers.AutoModel.from_config
    torch.manual_seed(0)
    network = build(config(kind, **shrunk(config(kind).to_dict(), layers))).eval()
    network.save_pretrained(kind)
    words = ["pad", "unknown", "a", "fine", "film", "not", "dull"]
    tokenizer = Tokenizer(models.WordLevel({w: k for k, w in enumerate(words)}, "unknown"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(kind)
    return network
