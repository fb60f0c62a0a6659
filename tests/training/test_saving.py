import pytest

import zoo
from helpers import arrays
from zoo.training import saving
from zoo.training.folder import RunFolder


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


@pytest.mark.parametrize(("hidden", "expected"), [(8, [1, 2, 3]), (1024, [1])])
def test_a_large_model_is_not_written_after_every_short_epoch(hidden, expected, monkeypatch):
    written = []
    monkeypatch.setattr(saving, "SECONDS_AT_RISK", 1000)
    monkeypatch.setattr(RunFolder, "save_state", lambda _, own: written.append(len(own.history)))
    fusion = {"name": "df", "hidden": hidden}
    zoo.train(fusion=fusion, data=arrays(10), epochs=3, device="cpu")
    assert written == expected
