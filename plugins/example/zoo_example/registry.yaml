models:
  gated-sum-cnn:
    summary: The gated sum over convolutional encoders
    config:
      model:
        default_encoders: {sequence: cnn}
        fusion: {name: gated-sum, hidden: 48}
