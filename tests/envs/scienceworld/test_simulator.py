from hierwrap.envs.scienceworld.simulator import _RANDOM_FAMILIES


def test_each_family_takes_the_draws_and_serial_numbers_that_are_skipped_for_it(world):
    simulator = world.simulator
    for seed, (family, (draws, serials)) in enumerate(_RANDOM_FAMILIES.items()):
        simulator._random.setSeed(seed)
        simulator._serials.reset()
        getattr(simulator._package.tasks.specifictasks, family).registerTasks(simulator._maker)
        assert simulator._serials.count() == serials, family
        after_building = simulator._random.nextLong()
        simulator._random.setSeed(seed)
        simulator._random.nextBytes(bytearray(4 * draws))
        assert simulator._random.nextLong() == after_building, family
