# Table 5: Con2R's receptive volume. Give RETOUCH's folder as --data.
version: 1
title: Con2R's receptive volume
preset: con2r_retouch
datasets: [Spectralis]
splits: 5
validation: 5
test: 5
metric: miou
score_on: validation
slices: [24]
methods:
  - {method: con2r, options: {receptive_size: 16}}
  - {method: con2r, options: {receptive_size: 32}}
  - {method: con2r, options: {receptive_size: 64}}
  - {method: con2r, options: {receptive_size: 160}}
