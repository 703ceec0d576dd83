from contextlib import ExitStack

import pytest

from tests.support.workers import Plant


@pytest.fixture
def plant_on(tmp_path):
    """Makes a plant on a broker. Ask for the broker's fixture first, so that it outlasts the workers."""
    with ExitStack() as stack:
        yield lambda broker, *model, **options: stack.enter_context(
            Plant(broker, tmp_path, *model, **options)
        )


@pytest.fixture
def plant(broker, plant_on):
    return plant_on(broker)
