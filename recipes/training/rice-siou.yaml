# The recipe `rice` with the SIoU box loss, for that paper's Improved YOLOv7-tiny.
# The paper names the kinds of augmentation and not their strengths. Those, and mosaic, are our choice.
version: 1
epochs: 300
batch: 32
optimiser: sgd
rate: 0.01
momentum: 0.937
weight_decay: 0.0005
box_loss: siou
score_every: 10
augmentation:
  mosaic: 1.0
  mosaic_until: 0.85
  scale: 0.5
  shift: 0.1
  rotation: 10
  flip_horizontal: 0.5
  flip_vertical: 0.5
  hue: 0.015
  saturation: 0.6
  value: 0.4
  fill_up: 1.0
