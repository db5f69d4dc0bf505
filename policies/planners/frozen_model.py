"""The language model from which tuning starts. It reads each distinct question only once.

A *question* is a prompt with its options. What the model makes of one is a ``Reading``: the
options' log-probabilities, and the *states* from which its output layer predicts their tokens.
"""

from collections import OrderedDict
from collections.abc import Sequence

import torch

from hierwrap.core.errors import InputError, quote
from hierwrap.core.questions import Question
from hierwrap.core.specs import LocalModel
from hierwrap.policies.llm import scoring
from hierwrap.policies.llm.backbone import load_backbone
from hierwrap.policies.llm.lost_text import SeenPrompts, check_options
from hierwrap.policies.llm.output_adapter import float32_log_normalisers
from hierwrap.policies.llm.scoring import Reading
from hierwrap.policies.llm.sources import find_adapter
from hierwrap.policies.llm.tokens import Ids
from hierwrap.policies.training import State

MAX_OPTIONS = 256
"""The most options of one prompt. The model holds a copy of the prompt's cache for each."""
_MAX_CACHED_NUMBERS = 2**26  # which are 256 MiB


class FrozenModel:
    """A local model with the adapter that it was given, if any, and a cache of its Readings.

    Args:
        model: The planner's model.
        dtype: The type of its weights. A 16-bit type in the model's spec overrides it.

    Attributes:
        backbone: The loaded model, which other adapters share.
        start: The adapter that the model was given, if any.
        adapter: That adapter's name on the backbone.
        hidden_size: The length of a state.
        calls: How many questions the model has read.
    """

    def __init__(self, model: LocalModel, dtype: str) -> None:
        if model.dtype != "float32":
            dtype = model.dtype
        self.backbone = load_backbone(model.model, dtype)
        self.start = None if model.adapter is None else find_adapter(model.adapter)
        self.adapter = None if self.start is None else self.backbone.load_adapter(self.start)
        self.hidden_size: int = self.backbone.model.get_output_embeddings().weight.shape[1]
        self.calls = 0
        self._seen_prompts = SeenPrompts()
        self._cache: OrderedDict[Question, Reading] = OrderedDict()  # the least recently used first
        self._cached_numbers = 0

    def read(self, questions: Sequence[Question]) -> list[Reading]:
        """Return a Reading for each question. One without options has only its first state."""
        new = [question for question in dict.fromkeys(questions) if question not in self._cache]
        if new:
            prompts, options = self.tokenize(new)
            with self.backbone.using(self.adapter):
                new_readings = scoring.read(self.backbone, prompts, options)
            if self.backbone.model.dtype != torch.float32:
                new_readings = self._with_float32_normalisers(new_readings)
            for question, reading in zip(new, new_readings, strict=True):
                self._add(question, reading)
            self.calls += len(new)

        readings = [self._cache[question] for question in questions]
        for question in questions:
            self._cache.move_to_end(question)
        while self._cached_numbers > _MAX_CACHED_NUMBERS:
            _, dropped = self._cache.popitem(last=False)
            self._cached_numbers -= dropped.states.numel()
        return readings

    def tokenize(self, questions: Sequence[Question]) -> tuple[list[Ids], list[list[Ids]]]:
        """Return the ids of each prompt and of its options. Refuse what the model cannot read."""
        tokens = self.backbone.tokens
        prompts = []
        options = []
        for question in questions:
            if len(question.options) > MAX_OPTIONS:
                raise InputError(
                    f"The prompt {quote(question.prompt)} has {len(question.options)} options, and "
                    f"a model is tuned on at most {MAX_OPTIONS}. Offer fewer, or set "
                    "tuning.method=hashed-actor."
                )
            self.check_prompts([question.prompt])
            check_options(tokens, question.options)
            pairs = [tokens.pair(question.prompt, option) for option in question.options or [""]]
            prompts.append(tokens.prompt(question.prompt))
            options.append([reply for _, reply in pairs])
        return prompts, options

    def check_prompts(self, prompts: Sequence[str]) -> None:
        """Refuse a prompt that differs from an earlier one, but has the same tokens."""
        for prompt in prompts:
            self._seen_prompts.add(self.backbone.tokens, prompt)

    def clear_cache(self) -> None:
        self._cache.clear()
        self._cached_numbers = 0

    def state_dict(self) -> State:
        """Return the cache. Reading a question again, in another batch, would round differently."""
        readings = list(self._cache.values())
        state: State = {"questions": list(self._cache)}
        if readings:
            for name, tensors in zip(Reading._fields, zip(*readings, strict=True), strict=True):
                state[name] = torch.cat(tensors)
                state[f"{name} lengths"] = torch.tensor([len(tensor) for tensor in tensors])
        return state

    def load_state_dict(self, state: State) -> None:
        self.clear_cache()
        if not state["questions"]:
            return
        fields = [state[name].split(state[f"{name} lengths"].tolist()) for name in Reading._fields]
        for (prompt, options), *tensors in zip(state["questions"], *fields, strict=True):
            reading = Reading(*(tensor.clone() for tensor in tensors))
            self._add(Question(prompt, tuple(options)), reading)

    def _with_float32_normalisers(self, readings: list[Reading]) -> list[Reading]:
        """Replace the normalisers of 16-bit logits, as those would not match logits in float32."""
        states = torch.cat([reading.states for reading in readings])
        normalisers = float32_log_normalisers(self.backbone, self.adapter, states)
        parts = normalisers.split([len(reading.states) for reading in readings])
        return [
            reading._replace(log_normalisers=part.clone())
            for reading, part in zip(readings, parts, strict=True)
        ]

    def _add(self, question: Question, reading: Reading) -> None:
        self._cache[question] = reading
        self._cached_numbers += reading.states.numel()
