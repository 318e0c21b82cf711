# Table A9: the size of FixMatch's CutOut. Give RETOUCH's folder as --data.
# Appendix B does not name its data or budget. These are the ones of tables 5 to 7.
version: 1
title: CutOut for FixMatch
preset: con2r_retouch
datasets: [Spectralis]
splits: 5
validation: 5
test: 5
metric: miou
score_on: validation
slices: [24]
methods:
  - {method: fixmatch, name: no CutOut, changes: {strong: {cutouts: 0}}}
  - {method: fixmatch, name: CutOut of 4, changes: {strong: {cutout_size: 4}}}
  - {method: fixmatch, name: CutOut of 8, changes: {strong: {cutout_size: 8}}}
  - {method: fixmatch, name: CutOut of 16, changes: {strong: {cutout_size: 16}}}
