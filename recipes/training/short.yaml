# Learns from random weights in tens of epochs, where the papers' recipes take hundreds: small batches, a high rate
# and mild augmentation.
version: 1
epochs: 60
batch: 8
optimiser: adam
rate: 0.003
warm_up: 2
anchors: cluster
score_every: 10
augmentation:
  mosaic: 0.3
  mosaic_until: 0.85
  scale: 0.3
  shift: 0.1
  flip_horizontal: 0.5
  flip_vertical: 0.5
  hue: 0.01
  saturation: 0.4
  value: 0.3
