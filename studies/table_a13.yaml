# Table A13, and figure 21 (a) to (c): masks with one weaker kind. Give OpenOrganelle's folder as --data.
# Every method has a batch of 16, where the thesis gives each the largest that fits, from 16 to 28.
version: 1
title: HeLa-2 with one weak kind of annotation
preset: dsp_openorganelle
datasets: [HeLa-2]
splits: 10
validation: 0.22
test: 0.22
metric: pooled_dice
acr: [1, 2, 4, 8, 16, 32, 64]
mixes: [image, box, point]
baseline: FixMatch
methods:
  - {method: supervised, name: U-Net}
  - {method: classification_branch, name: Classification branch, mixes: [image]}
  - {method: box_projection, name: Box projection, mixes: [box]}
  - {method: euclidean_points, name: Euclidean branch, mixes: [point]}
  - {method: geodesic_points, name: Geodesic branch, mixes: [point]}
  - {method: online_pseudo_label, name: Pseudo-label}
  - {method: con2r, name: Con2R}
  - {method: fixmatch, name: FixMatch, mixes: [unlabelled, image, box, point]}
  - {method: dsp, name: DSP}
