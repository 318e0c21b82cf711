# A short study on real scans: the Medical Segmentation Decathlon's hippocampus task.
version: 1
title: Hippocampus MRI, short runs
splits: 3
validation: 3
test: 20
slices: [3, 6, 12, 24]
steps: 200
# Each method goes on from the shared start for half as many steps, the baseline too, so all train equally long.
methods:
  - {method: supervised, start: supervised, length: 0.5}
  - {method: con2r, length: 0.5}
  - {method: self_training, length: 0.5}
