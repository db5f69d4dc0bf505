"""Supervised fine-tuning: teaches a LoRA adapter to give certain replies to certain prompts."""

import contextlib
import os
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hierwrap.core.errors import InputError, quote, require
from hierwrap.core.files import lock_folder

require("llm", "torch", "transformers", "peft")


from hierwrap.policies.llm.backbone import Backbone  # noqa: E402
from hierwrap.policies.llm.forward import Sample, reply_losses  # noqa: E402
from hierwrap.policies.llm.lost_text import check_options, check_reply, check_training_prompts  # noqa: E402
from hierwrap.policies.llm.output_adapter import (  # noqa: E402
    adapts_only_output_layer,
    add_with_inner_layers,
)
from hierwrap.policies.llm.sources import AdapterSource, find_adapter  # noqa: E402
from hierwrap.policies.llm.training import (  # noqa: E402
    AdapterStage,
    Job,
    Losses,
    LossProgress,
    Settings,
)
from hierwrap.policies.training import run_stages  # noqa: E402

__all__ = ["Settings", "finetune"]


def finetune(
    model: str | Backbone,
    pairs: Iterable[tuple[str, str]],
    out: str | os.PathLike[str],
    settings: Settings | None = None,
    *,
    start: str | os.PathLike[str] | None = None,
    progress: LossProgress | None = None,
    options: Iterable[Sequence[str]] | None = None,
) -> Path:
    """Train an adapter with the loss on the replies alone, and return its PEFT folder.

    Calling it again with the same arguments goes on from the last checkpoint, with the result of
    a run that was never interrupted.

    Args:
        model: ``MODEL[@REVISION]`` on the Hugging Face hub, or a folder. Or a loaded backbone,
            which is used in the dtype that it has.
        pairs: Prompts, each with the reply to learn.
        out: The folder to write. Afterwards ``lora:OUT`` is a planner spec.
        settings: The adapter's shape and the optimiser's settings.
        start: An adapter to go on from, whose shape is kept, unless it adapts only the output
            layer. It is not changed itself.
        progress: Called after each step with the steps done, the steps in all, and the loss.
        options: The lists of options, for an adapter that will only choose among given replies
            and never generate text. The options in each list must then have different tokens,
            but a reply need not decode back to the same text.
    """
    examples = Examples(model, pairs, start, options)
    stage = FineTuning("finetune", Path(out), settings or Settings(), lambda: examples)
    if progress is not None:
        stage.report_to(progress)
    run_stages([stage])
    return stage.folder


@dataclass
class Examples:
    """What to fine-tune, and on what. The fields are as the arguments of ``finetune``."""

    model: str | Backbone
    pairs: Iterable[tuple[str, str]]
    start: str | os.PathLike[str] | None = None
    options: Iterable[Sequence[str]] | None = None


class FineTuning(AdapterStage):
    """The stage behind ``finetune``: it minimises the negative log-likelihood of the replies.

    Args:
        name: The stage's name.
        folder: Where the checkpoint is kept, and the adapter is written.
        settings: The adapter's shape and the optimiser's settings.
        make_examples: Called when the stage starts, so it may read what earlier stages made.
    """

    def __init__(
        self, name: str, folder: Path, settings: Settings, make_examples: Callable[[], Examples]
    ) -> None:
        super().__init__(name, folder, settings)
        self._make_examples = make_examples

    def make_job(self, resources: contextlib.ExitStack) -> tuple[Backbone, Job]:
        """Load the model and add the adapter to train. Return the model, and what to train.

        The base class calls this when the stage starts, and minimises the `Job`'s losses. The job's
        ``lengths`` count each sample's tokens. Its ``identity`` stands for the model and the data,
        and a checkpoint that was made for another identity is refused.

        Args:
            resources: Unlocks the folder and removes the adapter again when the stage ends.
        """
        examples = self._make_examples()
        start = None if examples.start is None else find_adapter(examples.start)
        if isinstance(examples.model, str):
            backbone = self.settings.backbone(examples.model)
        else:
            backbone = examples.model
        for options in examples.options or ():
            check_options(backbone.tokens, options)
        samples = encode_pairs(backbone, examples.pairs, will_write=examples.options is None)
        first_occurrences = _first_occurrences(samples)

        resources.enter_context(lock_folder(self.folder, "adapter"))
        adapter = resources.enter_context(trainable_adapter(backbone, self.settings, start))

        def losses(indices: list[int]) -> Losses:
            """Yield one scalar: the summed loss of the samples with these indices."""
            # Recorded episodes hold many equal samples. Each is computed once, and then weighted.
            counts = Counter(first_occurrences[index] for index in indices)
            # The caller differentiates at the yield, while the adapter is still active.
            with backbone.using(adapter):
                distinct_losses = reply_losses(backbone, [samples[index] for index in counts])
                weights = distinct_losses.new_tensor(list(counts.values()))
                yield (distinct_losses * weights).sum()

        start_digest = None if start is None else start.digest
        adapter_parameters = backbone.unfreeze(adapter)
        return backbone, Job(
            groups=[(adapter_parameters, self.settings.learning_rate)],
            lengths=[len(prompt) + len(reply) for prompt, reply in samples],
            losses=losses,
            identity=(backbone.source.fingerprint, start_digest, samples),
            save=lambda: backbone.save_adapter(adapter, self.folder),
        )


def _first_occurrences(samples: Sequence[Sample]) -> list[int]:
    """Return for each sample the index of the first sample that equals it."""
    first_index: dict[str, int] = {}
    occurrences = []
    for index, sample in enumerate(samples):
        key = repr(sample)  # lists of token ids are not hashable
        first_index.setdefault(key, index)
        occurrences.append(first_index[key])
    return occurrences


def encode_pairs(
    backbone: Backbone, pairs: Iterable[tuple[str, str]], will_write: bool = True
) -> list[Sample]:
    """Check and tokenize all pairs, so that a bad one is found before the first step.

    Args:
        will_write: Whether the model will generate replies, and not only choose among options.
            Each reply's tokens must then decode back to the same text.

    Returns:
        For each pair, the token ids of the prompt, and those of the reply with its end token.
    """
    samples = []
    checked_pairs = []
    for number, pair in enumerate(pairs, start=1):
        match pair:
            case (str(prompt), str(reply)):
                try:
                    samples.append(backbone.tokens.pair(prompt, reply))
                    checked_pairs.append((prompt, reply))
                    if will_write:
                        check_reply(backbone.tokens, reply)
                except InputError as error:
                    raise InputError(f"Pair {number}: {error}") from None
            case _:
                raise InputError(f"Pair {number} is not a prompt and a reply: {quote(pair)}.")
    if not samples:
        raise InputError("There is nothing to learn from: give at least one prompt and reply.")
    check_training_prompts(checked_pairs, [prompt_tokens for prompt_tokens, _ in samples])
    return samples


@contextlib.contextmanager
def trainable_adapter(
    backbone: Backbone, settings: Settings, start: AdapterSource | None
) -> Iterator[str]:
    """Add a new adapter, or a copy of ``start``, within the block. Yield the adapter's name.

    A ``start`` that adapts only the output layer gets new weights for the other layers.
    """
    name = f"trainee_{uuid.uuid4().hex}"
    if start is None:
        backbone.add_adapter(name, settings.lora(), settings.seed)
    else:
        backbone.load_adapter(start, name)
        if adapts_only_output_layer(backbone, name):
            output_layer_only = name
            name = f"trainee_{uuid.uuid4().hex}"
            add_with_inner_layers(backbone, name, output_layer_only, settings.lora(), settings.seed)
            backbone.remove_adapter(output_layer_only)
    try:
        yield name
    finally:
        backbone.remove_adapter(name)
