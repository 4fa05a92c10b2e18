# "High-Performance Plant Pest and Disease Detection Based on Model Ensemble with Inception Module and Cluster Algorithm".
# The paper gives the optimiser, its rate, clustered anchors and the kinds of augmentation. The rest is our choice.
# The rate suits an ImageNet backbone, given with --from.
version: 1
epochs: 100
batch: 16
optimiser: adam
rate: 0.0001
weight_decay: 0
anchors: cluster
augmentation:
  rotation: 15
  flip_horizontal: 0.5
  value: 0.4
  fill_up: 1.0
