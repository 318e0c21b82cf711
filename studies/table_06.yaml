# Table 6: how many voxels Con2R samples. Give RETOUCH's folder as --data.
version: 1
title: Con2R's number of sampled voxels
preset: con2r_retouch
datasets: [Spectralis]
splits: 5
validation: 5
test: 5
metric: miou
score_on: validation
slices: [24]
methods:
  - {method: con2r, options: {num_samples: 216}}
  - {method: con2r, options: {num_samples: 512}}
  - {method: con2r, options: {num_samples: 1000}}
  - {method: con2r, options: {num_samples: 1728}}
