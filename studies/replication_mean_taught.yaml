# Chapter 4 on public data. Give glioma's folder as --data; see docs/replication.md.
version: 1
title: Glioma's slices, with a few masks and image-level labels on the rest
splits: 3
validation: 0.17
test: 0.25
slices: [12]
mixes: [image]
dims: 2
sized_for: cpu
steps: 200
methods:
  - {method: supervised, start: supervised}
  - {method: mlds, start: supervised}
  - mil
  - self_taught
  - mean_taught
  - {method: auto, length: 2}
