# Chapter 6 on public data. Give the folder of the electron microscopy tiles as --data; see docs/replication.md.
version: 1
title: Electron microscopy, with every kind of annotation at once
splits: 3
validation: 0.22
test: 0.22
metric: pooled_dice
acr: [8]
mixes: [mixed]
sized_for: cpu
steps: 200
methods:
  - {method: supervised, start: supervised}
  - {method: fixmatch, name: fixmatch, options: {threshold: 0}}
  - con2r
  - dsp
  - {method: auto, length: 2}
