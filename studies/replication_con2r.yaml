# Chapter 5 on public data. Give as --data a folder that holds glioma and atrium; see docs/replication.md.
version: 1
title: Volumes with annotated slices
datasets: [glioma, atrium]
splits: 3
validation: 0.17
test: 0.25
slices: [6, 24]
dims: 3
sized_for: cpu
steps: 400
methods:
  - {method: supervised, start: supervised}
  - pseudo_label
  - mean_teacher
  - fixmatch
  - con2r
  - {method: auto, length: 2}
