# Table 3: boxes on a few B-scans. Give RETOUCH's folder as --data.
# A smaller batch takes more steps for its 100 epochs, hence `length`.
# The U-Net trains for as many steps as the others, where the thesis gives it 1,000 epochs over its few B-scans.
version: 1
title: RETOUCH Spectralis with boxes
preset: mean_taught_retouch
datasets: [Spectralis]
splits: 10
validation: 5
test: 5
metric: miou
slices: [3, 6, 12, 24, all]
strongest: box
methods:
  - {method: supervised, name: U-Net}
  - {method: mlds, name: Multi-label Deep Supervision}
  - {method: iic, name: IIC, length: 2, changes: {sampling: {batch_size: 8}}}
  - {method: deep_iic, name: Deeply supervised IIC, length: 2, changes: {sampling: {batch_size: 8}}}
  - {method: perone, name: Perone and Cohen-Adad, length: 1.6, changes: {sampling: {batch_size: 10}}}
  - {method: mil, name: MIL, mixes: [image]}
  - {method: deep_mil, name: Deeply supervised MIL, mixes: [image]}
  - {method: self_taught, name: Self-taught Deep Supervision, mixes: [unlabelled, image]}
  - method: mean_taught
    name: Mean-taught Deep Supervision
    mixes: [unlabelled, image]
    length: 1.6
    changes: {sampling: {batch_size: 10}}
