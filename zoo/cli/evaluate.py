import zoo
from zoo.cli import flags
from zoo.cli.output import Report, command, score_tables


@command
def evaluate(
    saved: flags.Saved,
    data: flags.Data,
    split: flags.Split = None,
    settings: flags.DataSettings = None,
    batch_size: flags.BatchSize = 128,
    device: flags.Device = None,
    as_json: flags.Json = False,
) -> Report:
    """Score a saved model."""
    overrides = flags.assignments("--set", settings)
    scores = zoo.evaluate(
        saved, data, split=split, batch_size=batch_size, device=device, overrides=overrides
    )
    return Report(scores, score_tables({split or "score": scores}))
