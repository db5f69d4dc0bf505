"""Small tasks whose dev and test words never occur in training. Importing this registers them.

    hierwrap train Sorting-v0 --import examples/benchmarks/word_tasks.py --executor independent-q \
        --tune-planner --steps 30000 --out runs/sorting
    hierwrap eval runs/sorting --import examples/benchmarks/word_tasks.py --set split=test

Only the planner reads the item's name. What must be done with an item depends on its kind, which no
prompt tells, and the names of the places give no hint. So a planner has to learn the rule from the
reward, and needs to know the words to carry the rule over to new items.
"""

import gymnasium as gym
import numpy as np

import hierwrap

NOUNS = {
    "animal": """
        dog cat horse cow sheep goat pig rabbit mouse fox wolf bear lion tiger deer monkey elephant
        zebra camel donkey squirrel otter beaver leopard giraffe kangaroo panda owl eagle sparrow
        parrot pigeon swan frog snake lizard turtle whale dolphin shark penguin hamster puppy kitten
        gorilla moose badger raccoon falcon crocodile pony cheetah hawk rat buffalo coyote hedgehog
        spider butterfly crow""",
    "food": """
        apple banana bread cheese carrot potato tomato onion rice pasta pizza soup cake cookie
        sandwich sausage lemon grape peach pear cherry melon cabbage lettuce spinach butter yogurt
        muffin pancake salad burger biscuit pudding noodle strawberry mango cucumber broccoli garlic
        pie bacon steak cereal waffle bagel pineapple almond walnut chocolate omelet stew taco
        brownie pumpkin celery avocado cupcake raisin pretzel dumpling""",
    "clothing": """
        shirt coat jacket sweater dress skirt scarf glove sock hat boot shoe blouse vest jeans
        trousers shorts robe gown suit belt sandal slipper hoodie cardigan blazer uniform apron
        pajamas raincoat tunic leggings sneaker mitten bonnet cloak jersey overalls swimsuit bikini
        tuxedo parka poncho kimono stocking necktie beanie sweatshirt pants underwear bra nightgown
        pullover shawl loafer jumpsuit waistcoat bathrobe turban overcoat""",
    "vehicle": """
        car truck bus train bicycle motorcycle van taxi tractor boat ship airplane helicopter tram
        scooter ferry yacht canoe jeep ambulance limousine wagon sedan submarine jet trolley
        locomotive lorry minivan kayak sailboat glider bulldozer carriage cab moped rocket barge
        forklift caravan automobile aircraft motorbike steamboat coupe hatchback snowmobile airliner
        tanker trailer pickup subway cart speedboat rickshaw convertible freighter minibus shuttle
        streetcar""",
}
PLACES = ["north door", "south door", "east door", "west door"]
# Each route is the indices of the places that an item of one kind must be taken to, in order.
ONE_STOP = {"animal": [0], "food": [1], "clothing": [2], "vehicle": [3]}
TWO_STOPS = {"animal": [0, 1], "food": [2, 0], "clothing": [0, 3], "vehicle": [2, 1]}


def items_of(split):
    """Return ``(noun, kind)`` pairs. Of every six nouns, four train, one is dev and one is test."""
    remainders = {"train": (0, 1, 3, 4), "dev": (2,), "test": (5,)}[split]
    items = []
    for kind, nouns in NOUNS.items():
        for index, noun in enumerate(nouns.split()):
            if index % 6 in remainders:
                items.append((noun, kind))
    return items


class Deliveries(gym.Env):
    """Take an item along its route. A wrong place ends the episode, and only the end is rewarded.

    Each place lies at the end of a corridor of ``distance`` steps, and an action is a step along
    one corridor. The observation is how far the agent has walked along each.
    """

    observation_space = gym.spaces.Box(0, 1, (len(PLACES),))
    action_space = gym.spaces.Discrete(len(PLACES))

    def __init__(self, split, routes, distance):
        self.items = items_of(split)
        self.routes = routes
        self.distance = distance

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.noun, kind = self.items[self.np_random.integers(len(self.items))]
        self.route = [PLACES[place] for place in self.routes[kind]]
        self.visited = []
        self.walked = np.zeros(len(PLACES), np.float32)
        return self._observe(at=None)

    def step(self, action):
        self.walked[action] += 1
        at = None
        if self.walked[action] == self.distance:
            at = PLACES[action]
            self.visited.append(at)
            self.walked[:] = 0
        obs, info = self._observe(at)
        has_gone_wrong = self.visited != self.route[: len(self.visited)]
        return obs, float(info["is_success"]), has_gone_wrong or info["is_success"], False, info

    def _observe(self, at):
        info = {
            "item": self.noun,
            "at": at,
            "last stop": self.visited[-1] if self.visited else "none",
            "is_success": self.visited == self.route,
        }
        return self.walked / self.distance, info


def describe_item(obs, info):
    return f"Item: {info['item']}."


def describe_trip(obs, info):
    return f"Item: {info['item']}. Last stop: {info['last stop']}."


def is_at(subgoal, obs, info):
    return info["at"] == subgoal


def wrap(env, planner, describe, **arguments):
    defaults = {
        "options": lambda obs, info: PLACES,
        "reached": is_at,
        "channel": hierwrap.OneHotChannel(PLACES),
    }
    return hierwrap.SubgoalWrapper(env, planner, describe=describe, **defaults | arguments)


def sorting(planner="hf:google/flan-t5-small", split="train", **arguments):
    """One decision and one step: take the item to the place for its kind."""
    return wrap(Deliveries(split, ONE_STOP, distance=1), planner, describe_item, **arguments)


def routing(planner="hf:google/flan-t5-small", split="train", **arguments):
    """Two decisions of two steps each. Kinds that share their first place differ in the second."""
    return wrap(Deliveries(split, TWO_STOPS, distance=2), planner, describe_trip, **arguments)


def named_place(subgoal):
    """Return the place whose direction a text names, or ``None`` unless it names exactly one."""
    named = [place for place in PLACES if place.removesuffix(" door") in subgoal.lower()]
    return named[0] if len(named) == 1 else None


def free_sorting(planner="hf:google/flan-t5-small?max_tokens=12", split="train", **arguments):
    """Sorting without options: the planner writes what it likes, and must learn to name a door."""
    return wrap(
        Deliveries(split, ONE_STOP, distance=1),
        planner,
        describe=lambda obs, info: f"Item: {info['item']}. Go north, south, east or west?",
        options=None,
        reached=lambda subgoal, obs, info: info["at"] == named_place(subgoal),
        channel=lambda subgoal, obs, info: [place == named_place(subgoal) for place in PLACES],
        **arguments,
    )


hierwrap.register("Sorting-v0", sorting)
hierwrap.register("FreeSorting-v0", free_sorting)
hierwrap.register("Routing-v0", routing)
