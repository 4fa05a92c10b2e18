# Fine-tunes a checkpoint or a compressed model, or trains from nothing given more epochs.
# Other training recipes take the keys that they leave out from this one.
version: 1
epochs: 50
batch: 16
optimiser: auto
rate: null
final_rate: 0.01
warm_up: 3
momentum: 0.9
weight_decay: 0.0005
ema: 0.9999
box_loss: ciou
anchors: auto
score_every: null
augmentation:
  mosaic: 1.0
  mosaic_until: 0.85
  scale: 0.5
  shift: 0.1
  flip_horizontal: 0.5
  hue: 0.015
  saturation: 0.6
  value: 0.4
  fill_up: 0.3
