# Table A2: the feature maps that MIL classifies, where 0 is the coarsest. Give RETOUCH's folder as --data.
version: 1
title: Feature maps for MIL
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
  - {method: mil, options: {maps: [4]}}
  - {method: mil, options: {maps: [3, 4]}}
  - {method: mil, options: {maps: [2, 3, 4]}}
  - {method: mil, options: {maps: [1, 2, 3, 4]}}
  - {method: mil, options: {maps: [0, 1, 2, 3, 4]}}
  - {method: mil, options: {maps: [0, 1, 2, 3]}}
  - {method: mil, options: {maps: [0, 1, 2]}}
  - {method: mil, options: {maps: [0, 1]}}
  - {method: mil, options: {maps: [0]}}
