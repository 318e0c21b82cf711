# Table 4: the other two vendors. Give RETOUCH's folder as --data.
# A smaller batch takes more steps for its 100 epochs, hence `length`.
# The U-Net trains for as many steps as the others, where the thesis gives it 1,000 epochs over its few B-scans.
version: 1
title: RETOUCH Cirrus and Topcon with masks
preset: mean_taught_retouch
datasets: [Cirrus, Topcon]
splits: 10
validation: 5
test: 5
metric: miou
slices: [6, 12, 24, all]
methods:
  - {method: supervised, name: U-Net}
  - {method: mlds, name: Multi-label Deep Supervision}
  - {method: perone, name: Perone and Cohen-Adad, length: 1.6, changes: {sampling: {batch_size: 10}}}
  - method: mean_taught
    name: Mean-taught Deep Supervision
    length: 1.6
    changes: {sampling: {batch_size: 10}}
