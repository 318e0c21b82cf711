# Table A10: FixMatch's learning rate schedule. Give RETOUCH's folder as --data.
# Appendix B does not name its data or budget. These are the ones of tables 5 to 7.
version: 1
title: Schedule for FixMatch
preset: con2r_retouch
datasets: [Spectralis]
splits: 5
validation: 5
test: 5
metric: miou
score_on: validation
slices: [24]
methods:
  - {method: fixmatch, name: constant, changes: {optimiser: {schedule: constant}}}
  - {method: fixmatch, name: cosine, changes: {optimiser: {schedule: cosine}}}
