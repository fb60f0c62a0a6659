import pytest

from zoo.training import saving


@pytest.mark.parametrize(
    ("sparing", "expected"), [(False, [2, 4, 6, 8, 10, 12, 14]), (True, [6, 12, 14])]
)
def test_the_state_is_written_when_it_is_due_and_when_a_callback_stops_the_run(sparing, expected):
    clock, written = [0], []
    saver = saving.Saver(lambda: written.append(clock[0]), lambda: clock[0], sparing)
    for clock[0] in range(2, 14, 2):
        with saver.epoch_ends():
            pass
    clock[0] = 14
    with pytest.raises(KeyboardInterrupt), saver.epoch_ends():
        raise KeyboardInterrupt
    assert written == expected
