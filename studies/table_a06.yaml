# Table A6: dropping values or whole channels. Give RETOUCH's folder as --data.
# Appendix B does not name its data or budget. These are the ones of tables 5 to 7.
version: 1
title: Dropout of the Uncertainty-aware Mean Teacher
preset: con2r_retouch
datasets: [Spectralis]
splits: 5
validation: 5
test: 5
metric: miou
score_on: validation
slices: [24]
methods:
  - {method: ua_mean_teacher, options: {drop_channels: false}}
  - {method: ua_mean_teacher, options: {drop_channels: true}}
