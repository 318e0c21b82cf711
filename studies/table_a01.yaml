# Table A1: IIC with every mask. Give RETOUCH's folder as --data.
# A smaller batch takes more steps for its 100 epochs, hence `length`.
version: 1
title: Ablation of IIC
preset: mean_taught_retouch
datasets: [Spectralis]
splits: 10
validation: 5
test: 5
metric: miou
score_on: validation
slices: [all]
methods:
  - {method: supervised, name: U-Net}
  - {method: supervised, name: U-Net for 200 epochs, length: 2}
  - {method: iic, options: {clusters: 5}}
  - {method: iic, options: {clusters: 10}}
  - {method: iic, options: {clusters: 20}}
  - {method: deep_iic, options: {clusters: 10}, length: 2, changes: {sampling: {batch_size: 8}}}
