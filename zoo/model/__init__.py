"""Building, saving and running a model."""
