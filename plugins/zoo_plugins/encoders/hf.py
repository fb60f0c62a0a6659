import json
import re
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from zoo.errors import ZooError, require_extra, warn
from zoo.interfaces import Encoder, Stream, Streams, Utterance
from zoo.nn import Dropout, common_lengths, fast_at_bfloat16, visible_steps
from zoo.options import Rate, Width
from zoo_plugins.encoders import hf_blocks, hf_context, hf_lora, hf_networks
from zoo_plugins.encoders.handover import Edit, Inside
from zoo_plugins.encoders.hf_inside import Seam

# Keys of a model's config that can make transformers fetch or run further code.
_UNSAFE_KEYS = ("auto_map", "quantization_config", "attn_implementation", "experts_implementation")


def _without_code(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {
        k: _without_code(v) for k, v in config.items() if k[:1] != "_" and k not in _UNSAFE_KEYS
    }


def safe_configuration(text: str, origin: str) -> Any:
    """Only architectures that transformers itself ships are built."""
    import transformers

    config = _without_code(json.loads(text))
    if config.get("model_type") not in transformers.CONFIG_MAPPING:
        raise ZooError(f"{origin} needs code of its own, and zoo never runs a model's code.")
    return transformers.AutoConfig.for_model(**config)


def _download(model: str) -> tuple[Any, dict[str, str]]:
    """The pretrained network, and the files that rebuild it and its tokenizer offline."""
    import transformers

    source = str(Path(model).expanduser()) if model.startswith("~") else model
    try:
        config = json.dumps(transformers.PretrainedConfig.get_config_dict(source)[0])
        if config == "{}":
            raise OSError("it has no config.json")
        safe = {"config": safe_configuration(config, model), "trust_remote_code": False}
        network, loading = transformers.AutoModel.from_pretrained(
            source, dtype=torch.float32, output_loading_info=True, **safe
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, **safe)
        facts = {
            "longest": min(tokenizer.model_max_length, 10**6),
            "padding": tokenizer.pad_token_id or 0,
        }
        assets = {"config": config, "tokenizer": tokenizer.backend_tokenizer.to_str()}
    except (OSError, ValueError, AttributeError, ImportError, RuntimeError) as error:
        raise ZooError(
            f"Cannot load the pretrained model {model!r}: {hf_networks.gist(error)} Check its "
            "name or folder and the network, or choose the encoder `embedding`."
        ) from error
    facts |= hf_networks.examine(model, network, loading["missing_keys"], facts["padding"])
    return network, assets | {"facts": json.dumps(facts)}


class HuggingFace(Encoder):
    """A pretrained text encoder from Hugging Face, by name or folder, on raw strings.

    Fine-tuning leaves its word embeddings fixed, and by default shortens training to 6 epochs, in
    batches of 16. Frozen, its features are computed once. The checkpoint holds the network and its
    tokenizer, so it predicts offline. Of a model with a decoder or with other modalities, only the
    text encoder is kept. A model that brings code of its own is refused.
    """

    reads = ("raw_text",)
    capturable = False
    splits_words = True

    def __init__(
        self,
        width: int,
        assets: Mapping[str, str] | None = None,
        *,
        model: Annotated[
            str, "a name on the Hugging Face hub, or a folder"
        ] = "FacebookAI/roberta-base",
        frozen: Annotated[bool, "keep the pretrained weights as they are"] = False,
        lr: Annotated[float, Field(gt=0), "peak learning rate of the pretrained weights"] = 2e-5,
        frozen_layers: Annotated[
            int, Field(ge=0), "keep this many lower blocks, and all below them, as they are"
        ] = 0,
        lora: Annotated[Width | None, "train only low-rank adapters, of this rank"] = None,
        lora_lr: Annotated[float, Field(gt=0), "peak learning rate of the adapters"] = 3e-4,
        checkpointing: Annotated[
            bool, "save memory by running each block again in the backward pass"
        ] = False,
        context: Annotated[
            int, Field(ge=0, le=1000), "also read this many earlier utterances, and who speaks"
        ] = 0,
        context_tokens: Annotated[Width, "the most tokens of that context, the latest first"] = 64,
        project: Annotated[Width | None, "map its states linearly to this width"] = 64,
        dropout: Annotated[Rate, "dropout on its states"] = 0.1,
        inner_dropout: Annotated[bool, "fine-tune with the network's own dropout"] = True,
        max_tokens: Annotated[
            Width | None, "cut longer texts; by default the model's limit"
        ] = None,
        precision: Annotated[
            Literal["auto", "float32"], "`auto` fine-tunes in bfloat16 where that is fast"
        ] = "auto",
    ) -> None:
        super().__init__()
        if frozen and lora:
            raise ZooError("`frozen` keeps the network as it is, and `lora` trains it. Set one.")
        transformers = require_extra("transformers", "text", "The encoder `hf`")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        if assets:
            config = safe_configuration(assets["config"], "The checkpoint's text encoder")
            network = transformers.AutoModel.from_config(
                config, dtype=torch.float32, trust_remote_code=False
            )
        else:
            network, assets = _download(model)
        self._assets, facts = dict(assets), json.loads(assets["facts"])
        # Checkpoints of format 1 hold only the facts `longest` and `padding`.
        usual = "encoder" if network.config.is_encoder_decoder else ""
        self.network = hf_networks.part_of(network, facts.get("part", usual))
        self.sees_padding = facts.get("sees_padding", False)
        states_width = facts.get("width") or network.config.hidden_size
        if getattr(self.network, "pooler", None) is not None:
            self.network.pooler = nn.Identity()  # unused, and often not pretrained
        self.network.requires_grad_(not frozen).train(not frozen)
        self.network.get_input_embeddings().requires_grad_(False)
        if frozen_layers and not frozen:
            hf_blocks.freeze_below(self.network, frozen_layers, model)
        if checkpointing:
            hf_blocks.recompute_blocks(self.network)
        self.lora, self.lr = lora, lora_lr if lora else lr
        if lora:
            self.adapted = hf_lora.targets(self.network, model)
            self.network.requires_grad_(False)
        self.model, self.frozen, self.precision = model, frozen, precision
        self.precomputes, self.inner_dropout = frozen, inner_dropout
        self.earlier_utterances, self.context_tokens = context, context_tokens
        self.context_first = bool(context) and hf_context.is_causal(self.network)
        self.inside: _Inside | None = None
        # Some models reserve two of their positions.
        positions = hf_networks.positions(getattr(self.network, "config", network.config))
        limit = facts["longest"] if facts["longest"] <= positions else positions - 2
        self.max_tokens, self.padding = min(max_tokens or limit, limit), facts["padding"]
        self.dropout = Dropout(dropout)
        self.project = nn.Linear(states_width, project) if project else nn.Identity()
        self.out_width = project or states_width

    @classmethod
    def training_defaults(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        if options["frozen"]:
            return {}
        schedule = {"epochs": 6, "schedule": "linear", "warmup": 0.1, "updates": 0}
        return schedule | {"batch_size": 16, "lr": 1e-3, "average": 0}

    def assets(self) -> dict[str, str]:
        return self._assets if self._owns_network else {}

    def learning_rates(self) -> dict[nn.Module, float]:
        return {self.network: self.lr} if self._owns_network else {}

    def before_training(self) -> None:
        if self.lora and self._owns_network:
            hf_lora.add_adapters(self.network, self.adapted, self.lora)

    def saved_state(self) -> dict[str, Tensor]:
        state = self.state_dict()
        return hf_lora.merged(self.network, state, "network.") if self._owns_network else state

    @property
    def _owns_network(self) -> bool:
        return "network" in self._modules

    def sibling(self) -> Encoder:
        """It has a projection of its own."""
        other = deepcopy(self, {id(self.network): self.network})
        del other.network
        vars(other)["network"] = self.network  # unregistered, so it is saved and trained once
        if isinstance(other.project, nn.Linear):
            other.project.reset_parameters()
        return other

    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self._assets["tokenizer"])
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def _encodings(self, texts: Sequence[str]) -> list[Any]:
        tokenizer = self._tokenizer()
        tokenizer.enable_truncation(self.max_tokens)
        return list(tokenizer.encode_batch(list(texts)))

    def tokenise(self, texts: Sequence[str]) -> list[list[int]]:
        encodings = self._encodings(texts)
        if cut := sum(bool(encoding.overflowing) for encoding in encodings):
            warn(f"{cut:,} text(s) are cut to their first {self.max_tokens:,} tokens.")
        return [encoding.ids for encoding in encodings]

    def words(self, texts: Sequence[str]) -> list[list[int]]:
        """A token that is only white space goes with the word after it."""
        numbers = []
        for text, encoding in zip(texts, self._encodings(texts), strict=True):
            ends = [word.end() for word in re.finditer(r"\S+", text)]
            tokens = zip(encoding.offsets, encoding.sequence_ids, strict=True)
            numbers.append(
                [
                    -1 if sequence is None else min(bisect_right(ends, start), len(ends) - 1)
                    for (start, _), sequence in tokens
                ]
            )
        return numbers

    def tokenise_context(self, dialogues: Sequence[Sequence[Utterance]]) -> list[list[int]]:
        """It gets only the room that the utterance leaves."""
        own = self._encodings([dialogue[-1].text for dialogue in dialogues])
        budgets = [min(self.context_tokens, self.max_tokens - len(encoding)) for encoding in own]
        return hf_context.second_texts(self._tokenizer(), dialogues, budgets)

    def hand_over(self, layer: int) -> Inside:
        if self.earlier_utterances:
            raise ZooError(
                "A fusion cannot work inside a text network that also reads earlier utterances. "
                "Set the encoder's `context` to 0, or choose another fusion."
            )
        self.inside = _Inside(self, layer)
        self.precomputes, self.out_width = (
            False,
            self.network.get_input_embeddings().weight.shape[1],
        )
        return self.inside

    def run_network(self, run: Callable[[Tensor | slice, int], Tensor], real: Tensor) -> Tensor:
        """[B, T, D], from `run(rows, steps)`, in the mode and the precision that are due."""
        tuning = self.training and not self.frozen
        # A network that sees padding may mix steps by a Fourier transform, which needs float32.
        halve = tuning and self.precision == "auto" and not self.sees_padding
        halve = halve and fast_at_bfloat16(real.device)
        self.network.train(tuning and self.inner_dropout)
        with torch.autocast(real.device.type, torch.bfloat16, enabled=halve):
            if self.sees_padding:
                return hf_networks.by_length(run, real).float()
            return run(slice(None), real.shape[1]).float()

    def _ids(self, stream: Stream) -> Tensor:
        return stream.values.masked_fill(~stream.mask(), self.padding)[:, :, 0]

    def precompute(self, stream: Stream) -> Stream:
        """token ids [B, T, 1] → the network's states [B, T, its width], without any context's"""
        ids, real = self._ids(stream), visible_steps(stream)[:, 0]

        def read(ids: Tensor) -> Tensor:
            def run(rows: Tensor | slice, steps: int) -> Tensor:
                return hf_networks.states(self.network, ids[rows, :steps], real[rows, :steps])

            return self.run_network(run, real)

        if not self.earlier_utterances:
            return Stream(read(ids), stream.lengths)
        own, ids = stream.lengths - (ids < 0).sum(dim=1), torch.maximum(ids, -1 - ids)
        if self.context_first:
            return Stream(hf_context.context_first(read, ids, own, stream.lengths), own)
        return Stream(read(ids), own)

    def forward(self, stream: Stream) -> Stream:
        """token ids [B, T, 1], or their precomputed states → [B, T, out_width]"""
        if self.inside:
            self.inside.tokens = stream.lengths
            return Stream(self.network.get_input_embeddings()(self._ids(stream)), stream.lengths)
        values, lengths = stream if stream.values.is_floating_point() else self.precompute(stream)
        return Stream(self.project(self.dropout(values)), lengths)


def _cut(stream: Stream, most: int) -> Stream:
    """[B, T, D] → [B, min(T, most), D]. Exporting would lose track of the length of a slice."""
    steps = torch.arange(torch.sym_min(stream.values.shape[1], most), device=stream.values.device)
    return Stream(stream.values.index_select(1, steps), stream.lengths.clamp(max=most))


class _Inside:
    """All of the encoder that follows its word embeddings."""

    def __init__(self, encoder: HuggingFace, layer: int) -> None:
        self.encoder, self.seam = encoder, Seam(encoder.network, layer, encoder.model)
        self.width, self.out_width = self.seam.width, encoder.out_width
        self.tokens: Tensor | None = None
        """The lengths of the latest texts, which show whether they were resampled since."""

    def __call__(self, streams: Streams, name: str, edit: Edit) -> Stream:
        """[B, T, D_m] each → [B, at most `max_tokens`, out_width]. An absent text is read as
        blank tokens, one for each step of the other modalities."""
        encoder, text = self.encoder, streams[name]
        if encoder.training and self.tokens is not None and not self.tokens.equal(text.lengths):
            raise ZooError(
                f"The fusion works inside the network of {name}, so the other modalities must be "
                f"aligned to it. Add --set model.adapter.anchor={name}."
            )
        lengths = common_lengths(streams).clamp(max=encoder.max_tokens)
        streams = {n: _cut(stream, encoder.max_tokens) for n, stream in streams.items()}
        embedded = streams[name].zero_padded()
        real = visible_steps(Stream(embedded, lengths))[:, 0]

        def run(rows: Tensor | slice, steps: int) -> Tensor:
            piece = {n: Stream(s.values[rows, :steps], s.lengths[rows]) for n, s in streams.items()}
            return self.seam.states(
                embedded[rows, :steps], real[rows, :steps], lambda states: edit(states, piece)
            )

        return Stream(encoder.project(encoder.dropout(encoder.run_network(run, real))), lengths)
