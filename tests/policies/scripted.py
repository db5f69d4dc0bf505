class ScriptedLLM:
    """Writes the reply of the first cue that ends a conversation, and picks the last option."""

    def __init__(self, replies):
        self.replies, self.conversations, self.options = replies, [], []

    def chat(self, conversations, options=None):
        if options is not None:
            self.options += options
            return [row[-1] for row in options]
        self.conversations += [[turn["content"] for turn in own] for own in conversations]
        ends = [own[-1]["content"] for own in conversations]
        return [next(r for cue, r in self.replies.items() if end.endswith(cue)) for end in ends]
