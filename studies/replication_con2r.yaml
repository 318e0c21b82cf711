# Chapter 5 on public data. Give glioma's folder as --data; see docs/replication.md.
version: 1
title: Glioma's volumes, with annotated slices
splits: 3
validation: 0.17
test: 0.25
slices: [12]
dims: 3
sized_for: cpu
steps: 200
methods:
  - {method: supervised, start: supervised}
  - pseudo_label
  - mean_teacher
  - fixmatch
  - con2r
  - {method: auto, length: 2}
