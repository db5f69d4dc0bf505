class ScriptedLLM:
    """Writes the reply of the first cue that ends a prompt, and picks the last of any options."""

    def __init__(self, replies):
        self.replies, self.prompts, self.options = replies, [], []

    def batch(self, prompts):
        self.prompts += prompts
        return [next(r for cue, r in self.replies.items() if p.endswith(cue)) for p in prompts]

    def choose(self, prompts, options):
        self.options += options
        return [row[-1] for row in options]
