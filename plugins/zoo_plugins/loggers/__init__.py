"""The built-in loggers."""

COMPONENTS: list[tuple[str, str, str]] = [
    ("tensorboard", "tensorboard:TensorBoard", "Event files in the run's or the study's folder"),
    ("mlflow", "mlflow:MLflow", "MLflow, in a local database unless a server is set"),
    ("wandb", "wandb:WeightsAndBiases", "Weights & Biases, offline unless you are logged in"),
]
