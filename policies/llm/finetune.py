"""Teach a LoRA adapter to give certain replies to certain prompts."""

import contextlib
import os
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from hierwrap.core.errors import InputError, quote, require
from hierwrap.core.files import lock_folder

require("llm", "torch", "transformers", "peft")


from hierwrap.policies.llm.backbone import Backbone  # noqa: E402
from hierwrap.policies.llm.forward import Sample, reply_losses  # noqa: E402
from hierwrap.policies.llm.lost_text import check_lessons, check_options, check_reply  # noqa: E402
from hierwrap.policies.llm.sources import AdapterSource, find_adapter  # noqa: E402
from hierwrap.policies.llm.training import Job, Losses, Progress, Settings, train  # noqa: E402

__all__ = ["Settings", "finetune"]


def finetune(
    model: str | Backbone,
    pairs: Iterable[tuple[str, str]],
    out: str | os.PathLike[str],
    settings: Settings | None = None,
    *,
    start: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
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
        start: An adapter to go on from, whose shape is kept. It is not changed itself.
        progress: Called after each step with the steps done, the steps in all, and the loss.
        options: For an adapter that will choose and never write, the lists that it chooses from.
            The tokenizer must then tell each list's options apart, but need not spell them.
    """
    settings = settings or Settings()
    out = Path(out)
    first = None if start is None else find_adapter(start)
    backbone = settings.backbone(model) if isinstance(model, str) else model
    for row in options or ():
        check_options(backbone.tokens, row)
    samples = encode_pairs(backbone, pairs, will_write=options is None)
    seen: dict[str, int] = {}
    first_equal = [seen.setdefault(repr(sample), index) for index, sample in enumerate(samples)]

    with lock_folder(out, "adapter"), trainable_adapter(backbone, settings, first) as name:

        def losses(indices: list[int]) -> Losses:
            # Recorded play repeats itself, and equal samples need to be computed only once.
            counts = Counter(first_equal[i] for i in indices)
            with backbone.using(name):
                each = reply_losses(backbone, [samples[i] for i in counts])
                yield (each * each.new_tensor(list(counts.values()))).sum()

        job = Job(
            groups=[(backbone.unfreeze(name), settings.learning_rate)],
            lengths=[len(prompt) + len(reply) for prompt, reply in samples],
            losses=losses,
            identity=(backbone.source.fingerprint, first and first.digest, samples),
        )
        train(backbone, job, settings, out, progress)
        backbone.save_adapter(name, out)
    return out


def encode_pairs(
    backbone: Backbone, pairs: Iterable[tuple[str, str]], will_write: bool = True
) -> list[Sample]:
    """Check and tokenize all pairs, so that a bad one is found before the first step.

    Args:
        will_write: Whether the model must be able to write each reply, and not only to choose it.
    """
    samples = []
    lessons = []
    for number, pair in enumerate(pairs, start=1):
        match pair:
            case (str(prompt), str(reply)):
                try:
                    samples.append(backbone.tokens.pair(prompt, reply))
                    lessons.append((prompt, reply))
                    if will_write:
                        check_reply(backbone.tokens, reply)
                except InputError as error:
                    raise InputError(f"Pair {number}: {error}") from None
            case _:
                raise InputError(f"Pair {number} is not a prompt and a reply: {quote(pair)}.")
    if not samples:
        raise InputError("There is nothing to learn from: give at least one prompt and reply.")
    check_lessons(lessons, [read for read, _ in samples])
    return samples


@contextlib.contextmanager
def trainable_adapter(
    backbone: Backbone, settings: Settings, start: AdapterSource | None
) -> Iterator[str]:
    """Add an adapter, new or a copy of ``start``, for as long as it is trained."""
    name = f"trainee_{uuid.uuid4().hex}"
    if start is None:
        backbone.add_adapter(name, settings.lora(), settings.seed)
    else:
        backbone.load_adapter(start, name)
    try:
        yield name
    finally:
        backbone.remove_adapter(name)
