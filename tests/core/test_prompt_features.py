"""What the small networks can tell apart."""

import numpy as np
import pytest

from hierwrap.core.prompt_features import (
    numbers_in,
    option_features,
    phrase_features,
    prompt_features,
)


@pytest.mark.parametrize("template", ["room {}", "{}", "site{}", "go to (0.{}, 1)"])
def test_no_two_options_look_alike(template):
    options = tuple(template.format(number) for number in range(100, 300))
    assert len(np.unique(option_features("Where to?", options), axis=0)) == len(options)


def test_every_option_has_features_however_odd_its_text():
    assert option_features("", ("", "?", "A", "a", "\ud800")).any(axis=1).all()


@pytest.mark.parametrize(
    "pair", [("Go to 101.", "Go to 102."), ("a\n\nb", "b\n\na"), ("x=-1", "x=1")]
)
def test_prompts_that_differ_in_a_number_or_in_who_sees_what_differ(pair):
    assert np.abs(prompt_features(pair[0]) - prompt_features(pair[1])).max() >= 1


def errand(wanted, held, *others):
    options = tuple(f"take {name}" for name in (wanted, *others))
    return phrase_features(f"Get the {wanted}. You hold {held}. {'; '.join(options)}.", options)


def test_phrases_carry_over_to_other_objects_and_a_half_match_counts_for_nothing():
    _, keys = errand("red key", "nothing", "red box", "tin cup")
    _, balls = errand("blue ball", "nothing", "old ball", "wet mop")
    assert (keys == balls).all()
    assert (keys[1] == keys[2]).all()
    assert (keys[0] != keys[1]).any()


def test_phrases_say_whether_two_places_name_the_same_object():
    same, _ = errand("a b", "a b")
    also, _ = errand("c d", "c d")
    other, _ = errand("a b", "a d")
    assert (same == also).all()
    assert (same != other).any()


def test_an_observation_gives_finite_numbers_of_one_size():
    assert numbers_in({"a": np.array([np.inf, 2]), "b": "text"}, size=3).tolist() == [0, 2, 0]
