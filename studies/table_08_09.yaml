# Table 8, and table 9 in classes.md. Give RETOUCH's folder as --data.
version: 1
title: RETOUCH Spectralis with annotated slices
preset: con2r_retouch
datasets: [Spectralis]
splits: 5
validation: 5
test: 5
metric: miou
slices: [3, 6, 12, 24, all]
methods:
  - {method: supervised, name: 3D U-Net}
  - {method: pseudo_label, name: Pseudo-label}
  - {method: mean_teacher, name: Mean Teacher}
  - {method: fixmatch, name: FixMatch}
  - {method: ua_mean_teacher, name: Uncertainty-aware Mean Teacher}
  - {method: con2r, name: Con2R}
