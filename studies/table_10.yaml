# Table 10; its class-wise columns are in classes.md. Give the Decathlon's Task01_BrainTumour as --data.
version: 1
title: BraTS with annotated slices
preset: con2r_brats
splits: 5
validation: 0.25
test: 0.25
metric: miou
slices: [24, all]
methods:
  - {method: supervised, name: 3D U-Net}
  - {method: pseudo_label, name: Pseudo-label}
  - {method: mean_teacher, name: Mean Teacher}
  - {method: fixmatch, name: FixMatch}
  - {method: ua_mean_teacher, name: Uncertainty-aware Mean Teacher}
  - {method: con2r, name: Con2R}
