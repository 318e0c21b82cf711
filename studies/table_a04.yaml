# Table A4: the uncertainty threshold. Give RETOUCH's folder as --data.
# Appendix B does not name its data or budget. These are the ones of tables 5 to 7.
version: 1
title: Threshold of the Uncertainty-aware Mean Teacher
preset: con2r_retouch
datasets: [Spectralis]
splits: 5
validation: 5
test: 5
metric: miou
score_on: validation
slices: [24]
methods:
  - {method: ua_mean_teacher, options: {threshold: 0.1}}
  - {method: ua_mean_teacher, options: {threshold: 0.3}}
  - {method: ua_mean_teacher, options: {threshold: 0.5}}
  - {method: ua_mean_teacher, options: {threshold: 0.7}}
