import pytest

from circuits import InputError, configured
from circuits.support.settings import random_source, settings


def test_settings_hold_within_their_block_and_fix_the_draws():
    with configured(seed=5, max_gates=None):
        assert (settings().seed, settings().max_gates) == (5, 50_000_000)
        first = random_source("a").integers(1 << 60)
        assert first == random_source("a").integers(1 << 60) != random_source("b").integers(1 << 60)
    assert settings().seed == 0
    assert random_source("a").integers(1 << 60) != first


@pytest.mark.parametrize("bad", [{"seed": -1}, {"threads": 0}, {"max_bits": "many"}])
def test_a_bad_setting_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))), configured(**bad):
        pass
