# Table A5: the number of passes with dropout. Give RETOUCH's folder as --data.
# Appendix B does not name its data or budget. These are the ones of tables 5 to 7.
version: 1
title: Passes of the Uncertainty-aware Mean Teacher
preset: con2r_retouch
datasets: [Spectralis]
splits: 5
validation: 5
test: 5
metric: miou
score_on: validation
slices: [24]
methods:
  - {method: ua_mean_teacher, options: {passes: 4}}
  - {method: ua_mean_teacher, options: {passes: 8}}
