"""Two small text games that reward only their last action.

The info of a reset has a gold action sequence as ``gold``. Every info has the ``valid`` actions.
"""

import gymnasium as gym

ROOMS = ["attic", "cellar", "garden", "library", "studio"]
COLOURS = ["amber", "black", "green", "silver", "white"]
TREASURES = ["book", "coin", "crown", "flute", "map", "pearl", "ring", "vase"]
HERBS = ["basil", "clover", "dill", "fern", "mint", "moss", "sage", "thyme"]
SHELVES = ["top shelf", "middle shelf", "bottom shelf"]
POTS = ["cauldron", "flask", "kettle"]


class Chests(gym.Env):
    """Fetch a key from one room, and open the right one of two chests in another."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.key_room, self.chest_room, self.owner_room = self.np_random.permutation(ROOMS)[:3]
        self.colour, self.decoy = self.np_random.permutation(COLOURS)[:2]
        self.treasure = self.np_random.choice(TREASURES)
        self.room = "hall"
        self.stage = 0
        self.needed = [
            (self.key_room, f"take {self.colour} key"),
            (self.chest_room, f"unlock {self.colour} chest"),
            (self.chest_room, f"take {self.treasure}"),
            (self.owner_room, f"give {self.treasure}"),
        ]
        task = (
            f"Bring the {self.treasure} to the {self.owner_room}. It is in the {self.colour} chest "
            f"in the {self.chest_room}. The keys are in the {self.key_room}."
        )
        gold = []
        room = "hall"
        for place, action in self.needed:
            if place != room:
                gold += [f"go to {place}"] if room == "hall" else ["go to hall", f"go to {place}"]
            gold.append(action)
            room = place
        return task, {"gold": gold, "valid": self.valid()}

    def step(self, action):
        if action not in self.valid():
            text = "You cannot do that."
        elif action.startswith("go to "):
            self.room = action.removeprefix("go to ")
            text = f"You are in the {self.room}."
        elif (self.room, action) == self.needed[self.stage]:
            self.stage += 1
            text = "That worked."
        else:
            text = "Nothing happens."
        is_won = self.stage == len(self.needed)
        return text, float(is_won), is_won, False, {"valid": [] if is_won else self.valid()}

    def valid(self):
        actions = [f"go to {room}" for room in (ROOMS if self.room == "hall" else ["hall"])]
        for colour in (self.colour, self.decoy):
            if self.room == self.key_room:
                actions.append(f"take {colour} key")
            if self.room == self.chest_room:
                actions.append(f"unlock {colour} chest")
        if self.stage == 2 and self.room == self.chest_room:
            actions.append(f"take {self.treasure}")
        if self.stage == 3:
            actions.append(f"give {self.treasure}")
        return actions


class Potions(gym.Env):
    """Read a recipe, search the shelves for its two herbs, and brew them. A wrong herb loses."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        herbs = self.np_random.permutation(HERBS)[:3].tolist()
        self.herb_on = dict(zip(SHELVES, herbs, strict=True))
        self.recipe = self.np_random.permutation(herbs)[:2].tolist()
        self.pot = self.np_random.choice(POTS)
        self.searched = []
        self.added = []
        gold = ["read recipe"]
        for shelf, herb in self.herb_on.items():
            if sum(action.startswith("add") for action in gold) < len(self.recipe):
                gold.append(f"search {shelf}")
                gold += [f"add {herb}"] * (herb in self.recipe)
        gold += ["light fire", f"brew in {self.pot}"]
        self.is_lit = False
        return "Brew the potion in the recipe.", {"gold": gold, "valid": self.valid()}

    def step(self, action):
        verb, _, thing = action.partition(" ")
        is_won = False
        is_over = False
        if action not in self.valid():
            text = "You cannot do that."
        elif verb == "read":
            text = f"Use {self.recipe[0]} and {self.recipe[1]}, in the {self.pot}."
        elif verb == "search":
            self.searched.append(thing)
            text = f"You find {self.herb_on[thing]}."
        elif verb == "add":
            self.added.append(thing)
            is_over = thing not in self.recipe
            text = "It is spoilt." if is_over else "It smells right."
        elif verb == "light":
            self.is_lit = True
            text = "The fire burns."
        else:
            is_over = True
            is_won = self.is_lit and len(self.added) == 2 and action == f"brew in {self.pot}"
            text = "A fine potion." if is_won else "It is spoilt."
        return text, float(is_won), is_over, False, {"valid": self.valid()}

    def valid(self):
        found = [self.herb_on[shelf] for shelf in self.searched]
        actions = ["read recipe", "light fire"]
        actions += [f"search {shelf}" for shelf in SHELVES]
        actions += [f"add {herb}" for herb in found if herb not in self.added]
        return actions + [f"brew in {pot}" for pot in POTS]
