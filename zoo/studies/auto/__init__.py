"""`zoo auto`: the best model that fits in a given time."""
