# Table 7: Con2R's balance of nearness and semantics. Give RETOUCH's folder as --data.
# The thesis's text names 0, 0.2 and 1; the values between are our choice.
version: 1
title: Con2R's alpha
preset: con2r_retouch
datasets: [Spectralis]
splits: 5
validation: 5
test: 5
metric: miou
score_on: validation
slices: [24]
methods:
  - {method: con2r, options: {alpha: 0}}
  - {method: con2r, options: {alpha: 0.2}}
  - {method: con2r, options: {alpha: 0.4}}
  - {method: con2r, options: {alpha: 0.6}}
  - {method: con2r, options: {alpha: 0.8}}
  - {method: con2r, options: {alpha: 1}}
