"""More architectures, small and with random weights, for their ways of spelling things."""

import numpy as np
import torch
import transformers
from torch import nn
from zoo import TEXT_AXES, Model, Named, images, texts

VOCABULARY = 90
TEXTS = texts(2, 8, VOCABULARY), texts(3, 13, VOCABULARY), TEXT_AXES
IMAGES = images(2, 32, 32), images(3, 32, 32), {0: "batch"}
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT_SIZES = SIZES | {"intermediate_size": 48, "vocab_size": VOCABULARY, "pad_token_id": 0}


class Small(Model):
    def module(self):
        """No two weights are equal, as after training."""
        module = super().module()
        with torch.no_grad():
            for parameter in module.parameters():
                if parameter.requires_grad:
                    parameter.add_(0.05 * torch.randn_like(parameter))
        return module


def configured(kind, config, output, data, fused, attention=None, fixed=None, **sizes):
    def build():
        settings = getattr(transformers, config)(attn_implementation=attention, **sizes)
        return Named(getattr(transformers, kind)(settings), list(data[0]), output, **(fixed or {}))

    return Small(build, output, *data, fused)


def decoded(inputs):
    return inputs | {"decoder_input_ids": np.roll(inputs["input_ids"], 1, 0)}


def speech(batch):
    features = np.random.default_rng(0).standard_normal((batch, 10, 24), np.float32)
    words = texts(batch, 9, VOCABULARY)
    return {"input_features": features} | {f"decoder_{name}": words[name] for name in words}


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, 12)
        self.lstm = nn.LSTM(12, 10, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(20, 1)

    def forward(self, ids, mask):
        return self.head(self.lstm(self.embedding(ids) * mask[..., None])[0])


class Encoder(nn.Module):
    """PyTorch's own layers, under the table of positions from its tutorial."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, 16)
        angles = torch.arange(20)[:, None] * 1e4 ** (-torch.arange(8) / 8)
        self.register_buffer("positions", torch.stack([angles.sin(), angles.cos()], -1).flatten(1))
        layer = nn.TransformerEncoderLayer(16, 2, 24, activation="gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, ids, mask):
        x = self.embedding(ids) + self.positions[: ids.shape[1]]
        return self.encoder(x, src_key_padding_mask=mask == 0)


def transformers_with(attention):
    no_cache = {"use_cache": False}
    return {
        "bert": configured(
            "BertForMaskedLM",
            "BertConfig",
            "logits",
            TEXTS,
            {"attention": 2, "layer_norm": 6, "gelu": 3},
            attention,
            **TEXT_SIZES,
        ),
        "albert": configured(
            "AlbertModel",
            "AlbertConfig",
            "pooler_output",
            TEXTS,
            {"attention": 2, "layer_norm": 5, "gelu_tanh": 2},
            attention,
            embedding_size=16,
            **TEXT_SIZES,
        ),
        "gpt2": configured(
            "GPT2LMHeadModel",
            "GPT2Config",
            "logits",
            TEXTS,
            {"attention": 2, "layer_norm": 5, "gelu_tanh": 2},
            attention,
            no_cache,
            **TEXT_SIZES,
        ),
        "llama": configured(
            "LlamaForCausalLM",
            "LlamaConfig",
            "logits",
            TEXTS,
            {"attention": 2, "rms_norm": 5, "silu": 2},
            attention,
            no_cache,
            num_key_value_heads=2,
            **TEXT_SIZES,
        ),
        "t5": configured(
            "T5ForConditionalGeneration",
            "T5Config",
            "logits",
            (decoded(TEXTS[0]), decoded(TEXTS[1]), TEXT_AXES),
            # Its eager form adds two masks to the scores, so only the softmax is recognised.
            {"rms_norm": 12, "gelu_tanh": 4} | ({"attention": 6} if attention == "sdpa" else {}),
            attention,
            no_cache,
            vocab_size=VOCABULARY,
            d_model=32,
            d_kv=8,
            d_ff=48,
            num_layers=2,
            num_heads=4,
            feed_forward_proj="gated-gelu",
        ),
        "whisper": configured(
            "WhisperForConditionalGeneration",
            "WhisperConfig",
            "logits",
            (speech(2), speech(3), {0: "batch"}),
            {"attention": 3, "layer_norm": 7, "gelu": 4},
            attention,
            no_cache,
            vocab_size=VOCABULARY,
            pad_token_id=0,
            num_mel_bins=10,
            d_model=32,
            max_source_positions=12,
            **{f"{part}_layers": 1 for part in ("encoder", "decoder")},
            **{f"{part}_attention_heads": 4 for part in ("encoder", "decoder")},
            **{f"{part}_ffn_dim": 48 for part in ("encoder", "decoder")},
        ),
        "swin": configured(
            "SwinForImageClassification",
            "SwinConfig",
            "logits",
            IMAGES,
            {"attention": 3, "layer_norm": 9, "gelu": 3},
            attention,
            image_size=32,
            embed_dim=16,
            depths=[2, 1],
            num_heads=[2, 4],
            window_size=4,
        ),
    }


ARCHITECTURES = {
    f"{name}-{attention}": model
    for attention in ("eager", "sdpa")
    for name, model in transformers_with(attention).items()
} | {
    "convnext": configured(
        "ConvNextForImageClassification",
        "ConvNextConfig",
        "logits",
        IMAGES,
        {"layer_norm": 5, "gelu": 2},
        num_stages=2,
        hidden_sizes=[8, 16],
        depths=[1, 1],
    ),
    "mobilenet": configured(
        "MobileNetV2ForImageClassification",
        "MobileNetV2Config",
        "logits",
        IMAGES,
        {},
        depth_multiplier=0.25,
    ),
    "lstm": Small(Recurrent, "y", *TEXTS),
    # The older exporter fixes its number of tokens.
    "encoder": Small(
        Encoder,
        "y",
        TEXTS[0],
        texts(3, 8, VOCABULARY),
        {0: "batch"},
        {"attention": 2, "layer_norm": 4, "gelu": 2},
    ),
}
