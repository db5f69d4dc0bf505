import pytest


@pytest.mark.parametrize("task", ["test-conductivity-of-unknown-substances", "grow-fruit"])
def test_names_made_in_bulk_are_those_of_the_simulators_own_tokenizer(world, task):
    world.reset(options={"task": task, "variation": 0})
    classes = world.simulator.jvm.classes
    parser = classes.scienceworld.input.InputParser
    house = world.simulator._world.universe()
    things = house.getContainedObjectsRecursive().toVector()
    for index in range(0, things.size(), 25):
        thing = things.apply(index)
        names = thing.getReferentsWithContainers(house).mkString("|").split("|")
        expected = {" ".join(parser.tokenize(name)) for name in names if name}
        assert set(parser.getObjectReferents(thing, house)) == expected
