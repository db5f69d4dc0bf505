"""Regular expressions for the English that may surround an answer.

The patterns for whole sentences match text that the module ``replies.options`` has prepared. Its
tokens are separated by spaces, and each option (a subgoal that the planner may choose) is replaced
by ``@``, or by ``@@`` if it has several words. So "I'll go north." becomes ``i 'll go @ .``.

A reply counts as a choice only if its wording is listed here, so that "don't go north" is never
read as "north". Where a pattern allows any words, it captures them in the group ``basis`` or
``reason``, and the caller searches them for ``DOUBT``.

The private patterns are word lists and phrases, from which the public ones at the end are built.
"""

import re


def _any_of(words: str) -> str:
    """Return a pattern that matches any one of the space-separated patterns in ``words``.

    An underscore stands for a space within one pattern.

    >>> _any_of("yes of_course")
    '(?:yes|of course)'
    """
    alternatives = [word.replace("_", " ") for word in words.split()]
    return f"(?:{'|'.join(alternatives)})"


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


# Greetings, and other words that open a sentence without changing its meaning.
_GREETING = _any_of(
    "sure(?:_thing)? ok(?:ay)? alright certainly absolutely of_course yes well hello hi(?:_there)? "
    "hey great got_it understood no_problem here_you_go so therefore thus hence now next first "
    "just (?:great|good)_question finally please from_here in_(?:this|that)_case"
)
_QUALITY = _any_of(
    "final next new best chosen selected recommended suggested optimal correct right good "
    "nearest closest shortest quickest safest"
)
_ANSWER = _any_of(
    "answers? sub[_-]?goals? actions? choice decision direction move option output response reply"
)
_NOUN = f"(?:{_ANSWER}|{_any_of('way(?:_to_go)? step route path point position waypoint one bet')})"
# The words before a noun, as in "the final best".
_NAME = f"(?:(?:the|a|my|your|our) )?(?:(?:{_QUALITY}|only(?: available)?) ){{0,3}}"
_SUBJECT = _any_of(r"i we you it (?:the_)?(?:agent|robot|team|unit) let_?'?s let_us let_me")
MODAL = _any_of(
    "can will 'll would(?:_like_to)? 'd(?:_like_to)? should shall must "
    "(?:need|want|choose|decide)s?_to (?:have|has|(?:have_|'ve_)?decided)_to "
    "(?:am|'m|are|'re|is)_going_to"
)
"""The words between a subject and its verb, such as "will" or "is going to"."""

_VERB = _any_of(
    "go(?:es|ing)? head(?:s|ing)? mov(?:es?|ing) choos(?:es?|ing) pick(?:s|ing)? select(?:s|ing)? "
    "tak(?:es?|ing) try use make do turn walk travel proceed continue keep recommend suggest say "
    "navigate step"
)
# Up to three verbs with their prepositions, as in "continue moving towards".
_ACTION = f"(?:{_VERB} (?:{_any_of('to with for in towards? due straight')} )?){{1,3}}"
_ADVERB = _any_of("now next first here from_here please it_is")
_PURPOSE = _any_of(
    "reach get avoid approach find reduce minimi[sz]e move pass unlock open accomplish complete"
)
# A clause that opens a sentence with a reason, as in "based on the map,".
_BASIS = rf"(?:based on|given|considering|(?:in order )?to {_PURPOSE}|since|because) [^,@]+, "
_GOAL = "to(?:wards?)? (?:the )?(?:goal|target)"
# What may lead up to the option, as in "I will go" or "the best move is".
_LEAD = "|".join(
    [
        f"(?:{_SUBJECT} )?(?:(?:{MODAL}|am|'m|are|'re) )?(?:now |definitely )?{_ACTION}",
        f"(?:{_SUBJECT} )?{MODAL} (?:now )?",
        f"{_SUBJECT} (?=@@)",  # "I open the door", but not "I left" if "left" is an option
        # "The best move here is to go"
        f"{_NAME}{_NOUN} (?:(?:here|now|to {_VERB}|for {_SUBJECT}|{_GOAL}|to reach goal) )?"
        f"(?:is|(?:would|will|should) be) (?:to )?(?:{_ACTION})?",
        # "Here is my answer:", "action =" or "let's"
        f"(?:here (?:is|'s) )?{_NAME}{_NOUN} (?:[=→] |(?=: ))|let 's ",
        f"(?:it (?:is|'s) )?(?:best|time) to (?:{_ACTION})?",
    ]
)
# What may be said of the option, as in "is the best choice".
_PRAISE = (
    f"(?:is|'s|be|would be|seems|looks(?: like)?) (?:the )?"
    f"(?:{_any_of('best optimal nearest closest closer shortest quickest safest')}(?: {_NOUN})?"
    f"|{_NAME}{_NOUN})"
)
_PROGRESS = _any_of("brings? gets? takes? moves? leads? puts? reduces? minimi[sz]es? shortens?")
_TOWARDS_GOAL = _any_of(
    "the a us me you it agent robot directly straight closer nearer closest to towards? reach "
    "our its distance goal target here now"
)
# What the option achieves, as in "gets us closer". Every word must be a listed one, since a main
# clause could reject the option. A clause after "because" in _REASON may hold any words.
_BENEFIT = f"(?:{MODAL} )?(?:{_PRAISE}|is clear|is open|{_PROGRESS})(?: {_TOWARDS_GOAL})*"
# A reason after the option, as in "because it is open" or "this gets us closer".
_REASON = (
    rf"(?:because|since|as (?:it|this|that|(?:the )?goal)|so that|(?:in order )?to {_PURPOSE}"
    rf"|{_GOAL}(?= ?\)?$)|towards?)\b(?:(?<=goal)|(?<=target)| [^@]+)"
    rf"|(?:this|that|it|which)(?: {_NOUN})? ?{_BENEFIT}"
)
_DOUBTS = _any_of(
    r"not no never none neither nor cannot \w+n't dont cant wont but or if unless except instead "
    "rather although though however otherwise then maybe perhaps might could wait actually sorry "
    "oops hm+ avoid away opposite wrong bad worse worst mistake incorrect fail(?:s|ed)? blocked "
    "forbidden unavailable invalid impossible unsafe dangerous previous(?:ly)? last old already "
    "tried was were example format farther further unsure uncertain guess"
)

LABEL = _compile(rf"{_NAME}(?:{_ANSWER}|assistant|plan)")
"""What stands before the colon in ``Final answer: north``."""

COMMENT = _compile(
    "reason(?:ing)?|rationale|explanation|justification|thoughts?|why|confidence|observation"
)
"""The label of a line that explains an answer."""

DOUBT = _compile(rf"\?|\b(?!(?<=to )avoid){_DOUBTS}\b")
"""A question mark, or a word that may negate, hedge or take back what stands near it.

"Avoid" does not count in "to avoid", which gives a reason for the choice.
"""

RETRACTION = _compile(r"\b(?:wait|actually|instead|sorry|oops|correction|mistake)\b")
"""A word that takes back an earlier answer."""

GREETING = _compile(rf"(?:{_GREETING}\b[ ,!.]*){{1,3}}")
"""A sentence that is only a greeting, such as "Sure!"."""

OPENING = _compile(rf"^(?:{_GREETING}[,!.]\s+){{1,3}}")
"""A greeting at the start of a reply, with more to come."""

CONCLUSION = _compile(
    r"(?m)(?:^|(?<=[.!?] ))(?:(?:so|thus),? |therefore, )?the (?:final )?answer is:?"
)
"""An opening such as "So the answer is", which marks the answer as ``Answer:`` does."""

INTRODUCTION = _compile(
    rf"(?:{_GREETING}(?: ?[,!])? ){{0,3}}(?:{_BASIS})?"
    rf"(?:here (?:is|'s) {_NAME}{_NOUN}|{_LEAD}|{_NAME}{_NOUN}) ?:?"
)
"""A line that announces the answer on the next one."""

CHOICE = _compile(
    # "Sure, based on the map,"
    rf"(?:{_GREETING}(?: ?[,!:-])? ){{0,3}}(?P<basis>{_BASIS})?"
    # "I think we should go"
    rf"(?:i (?:think|believe|suggest) (?:that )?)?(?:{_LEAD})?(?:: )?"
    # The option itself, which is the only part that is required.
    rf"(?:the )?(?:(?:subgoal|direction|point|position) )?(?:[(\[] )?@+(?: [)\]])?"
    # "as my next move"
    rf"(?:(?: ,)? (?:{_NOUN}|as {_NAME}{_NOUN}|{_ADVERB})){{0,2}}"
    # "is closest to the goal"
    rf"(?: {_PRAISE}(?: {_TOWARDS_GOAL})*)?"
    # ", because it is open"
    rf"(?: (?:[,;:(\N{{EN DASH}}\N{{EM DASH}}-] )?(?P<reason>{_REASON})(?: \))?| [,;])?"
)
"""An affirmative sentence that chooses an option."""

EXCLUSION = _compile(r"not @+|@+ is (?:blocked|not available|unavailable)")
"""A sentence that rules an option out."""

STATEMENT = _compile(r"(?!.*\b(?:this|these|following|below)\b)\w\w+ .+ [.!]")
"""A whole sentence that may precede the choice, such as "The goal is far away."

It must not point ahead, as "The following is a bad move." does, since that could undo the choice.
"""

_AFTERWORD = _compile(
    rf"\(? ?(?:(?P<reason>{_REASON}|{_BENEFIT})|good luck|(?:i )?hope (?:this|that) helps"
    r"|let me know [^@]+)[ .!)]*"
)


def is_afterword(text: str) -> bool:
    """Return whether text after an answer only supports it, or is a closing such as "Good luck".

    >>> is_afterword("This brings us closer to the goal."), is_afterword("Scratch that.")
    (True, False)
    """
    found = _AFTERWORD.fullmatch(text)
    if not found:
        return False
    return not DOUBT.search(found["reason"] or "")
