"""``prompt_template=``: a user's text around each prompt, such as instructions or examples."""

import os
import re
from pathlib import Path

from hierwrap.core.errors import InputError, quote
from hierwrap.core.files import errors_about, read_text
from hierwrap.core.llm_planner import name_of
from hierwrap.core.parts import Translator
from hierwrap.core.scene import Situation
from hierwrap.core.translators import TranslatorWrapper, describe_agent, template_of

MAX_TEMPLATE_BYTES = 100_000
# {prompt}, or a variant of it such as {Prompt} or {{ prompt }}.
_PROMPT_FIELD = re.compile(r"\{\{? ?prompt ?\}\}?", re.IGNORECASE)
# Any name in braces, such as {state}, which may be a mistake for {prompt}.
_ANY_FIELD = re.compile(r"\{\w{1,30}\}")


class TemplateTranslator(TranslatorWrapper):
    """Wraps a translator, and puts its prompt where a template says ``{prompt}``."""

    def __init__(self, inner: Translator, template: str | os.PathLike[str]) -> None:
        super().__init__(inner)
        self._parts = read_template(template)
        # This fixed text of the prompts goes into a run's fingerprint. If the wrapped translator
        # does not tell its fixed text, the name of its class stands in.
        self.template = self.frame(template_of(inner) or name_of(inner))

    def frame(self, prompt: str) -> str:
        """Return the template with a prompt filled in."""
        return prompt.join(self._parts)

    def describe(self, situation: Situation) -> str:
        """Return an agent's part of a team's prompt, which is framed as a whole."""
        return describe_agent(self._inner, situation)

    def prompt(self, situation: Situation) -> str:
        return self.frame(self._inner.prompt(situation))


def read_template(template: str | os.PathLike[str]) -> list[str]:
    """Return the pieces of a template before, between and after its ``{prompt}`` fields.

    Args:
        template: The template's text, or the path of a file that holds it.

    >>> read_template('Answer as in {"way": "north"}. {Prompt} Be brief.')
    ['Answer as in {"way": "north"}. ', ' Be brief.']
    """
    if not isinstance(template, str | os.PathLike):
        raise InputError(f"prompt_template must be a text or a path, not {quote(template)}.")
    # A string with a field in braces is the template itself. Any other string is a path.
    if isinstance(template, str) and (
        _PROMPT_FIELD.search(template) or _ANY_FIELD.search(template)
    ):
        return _split(template)
    with errors_about(template):
        return _split(read_text(Path(template).expanduser(), MAX_TEMPLATE_BYTES))


def _split(text: str) -> list[str]:
    """Return the pieces of a text around its ``{prompt}`` fields. It must have at least one."""
    # Whitespace that an editor adds unseen would change the model's tokens, and so its replies.
    text = "\n".join(line.rstrip() for line in text.strip().splitlines())
    parts = _PROMPT_FIELD.split(text)
    if len(parts) == 1:
        other_field = _ANY_FIELD.search(text)
        hint = f" Did you mean that by {other_field[0]}?" if other_field else ""
        raise InputError(f"A prompt template needs {{prompt}}, for the environment's prompt.{hint}")
    return parts
