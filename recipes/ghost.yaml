# The rice paper's "improved YOLOv5s", made from trained weights: every stand-alone convolution but the stem,
# and every bottleneck, becomes a Ghost module. Half the parameters and FLOPs, but far from half the time.
version: 1
steps:
  - ghost: {layout: paper}
  - recover
