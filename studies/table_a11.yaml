# Table A11: FixMatch's confidence threshold. Give RETOUCH's folder as --data.
# Appendix B does not name its data or budget. These are the ones of tables 5 to 7.
# One of its scores is that of table A7's first row, so it flips along every axis and has no CutOut.
version: 1
title: Threshold of FixMatch
preset: con2r_retouch
datasets: [Spectralis]
splits: 5
validation: 5
test: 5
metric: miou
score_on: validation
slices: [24]
methods:
  - method: fixmatch
    options: {threshold: 0}
    changes: &plain {sampling: {geometry: {mirror_axes: [0, 1, 2]}}, strong: {cutouts: 0}}
  - {method: fixmatch, options: {threshold: 0.2}, changes: *plain}
  - {method: fixmatch, options: {threshold: 0.5}, changes: *plain}
  - {method: fixmatch, options: {threshold: 0.7}, changes: *plain}
  - {method: fixmatch, options: {threshold: 0.95}, changes: *plain}
