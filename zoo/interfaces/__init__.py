"""What a plugin implements: the parts of a model, training methods, and loggers.

Data sets implement `zoo.data.Reader`, and benchmarks' scores `zoo.metrics.Convention`. zoo passes a
constructor's positional parameters; its keyword-only ones are its options.
"""

from zoo.interfaces.encoders import ConversationEncoder, Encoder, Utterance
from zoo.interfaces.fitting import FittedFusion, Fitting, Labels, Problem
from zoo.interfaces.fusions import Compressed, Curves, Fusion, Takes, Wiring
from zoo.interfaces.loggers import Logger, RunInfo
from zoo.interfaces.methods import Method, Setup
from zoo.interfaces.parts import Head, Part, Step
from zoo.interfaces.streams import Stream, Streams
from zoo.tasks import Target

__all__ = [
    "Compressed",
    "ConversationEncoder",
    "Curves",
    "Encoder",
    "FittedFusion",
    "Fitting",
    "Fusion",
    "Head",
    "Labels",
    "Logger",
    "Method",
    "Part",
    "Problem",
    "RunInfo",
    "Setup",
    "Step",
    "Stream",
    "Streams",
    "Takes",
    "Target",
    "Utterance",
    "Wiring",
]
