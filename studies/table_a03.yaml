# Table A3: pooling in deeply supervised MIL. Give RETOUCH's folder as --data.
version: 1
title: Pooling for MIL
preset: mean_taught_retouch
datasets: [Spectralis]
splits: 10
validation: 5
test: 5
metric: miou
score_on: validation
slices: [24]
mixes: [image]
methods:
  - {method: supervised, name: U-Net}
  - {method: deep_mil, options: {pooling: max}}
  - {method: deep_mil, options: {pooling: mean}}
