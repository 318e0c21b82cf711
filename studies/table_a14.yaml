# Table A14, and figures 21 (d) and 22: every kind at once. Give OpenOrganelle's folder as --data.
# Every method has a batch of 16, where the thesis gives each the largest that fits, from 16 to 28.
version: 1
title: OpenOrganelle with mixed annotation
preset: dsp_openorganelle
datasets: [HeLa-2, HeLa-3, Macrophage-2, Jurkat-1]
splits: {HeLa-2: 10, HeLa-3: 5, Macrophage-2: 5, Jurkat-1: 5}
validation: 0.22
test: 0.22
metric: pooled_dice
acr: [1, 2, 4, 8, 16, 32, 64]
mixes: [mixed]
baseline: FixMatch
methods:
  - {method: supervised, name: U-Net}
  - {method: fixmatch, name: FixMatch}
  - {method: dsp, name: DSP}
