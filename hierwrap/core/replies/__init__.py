"""Read a model's reply in one of a few known forms, or raise ``Rejection`` with what was wrong.

A rejection costs one retry and a misreading costs a result, so whatever is in doubt is rejected.

``answers`` finds the answer within a reply, ``options`` matches an answer to one of a list of
options, and ``teams`` splits a reply among agents. ``grammar`` has the English that all accept.
"""

from hierwrap.core.replies.answers import MAX_REPLY_LENGTH, answer_lines, read_sentences
from hierwrap.core.replies.options import read_option
from hierwrap.core.replies.teams import split_by_agent

__all__ = ["MAX_REPLY_LENGTH", "answer_lines", "read_option", "read_sentences", "split_by_agent"]
