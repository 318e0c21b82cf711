# Table A8: FixMatch's strong jitter. Give RETOUCH's folder as --data.
# Appendix B does not name its data or budget. These are the ones of tables 5 to 7.
# One of its scores is that of table A7's first row, so it flips along every axis and has no CutOut.
# The thesis gives no range for gamma. Here its exponent lies between a half and two.
version: 1
title: Strong jitter for FixMatch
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
    name: brightness
    changes:
      sampling: {geometry: {mirror_axes: [0, 1, 2]}}
      strong: {cutouts: 0, jitter: {brightness: 1, gamma: 0, sharpness: 0}}
  - method: fixmatch
    name: gamma
    changes:
      sampling: {geometry: {mirror_axes: [0, 1, 2]}}
      strong: {cutouts: 0, jitter: {brightness: 0, gamma: 0.7, sharpness: 0}}
  - method: fixmatch
    name: sharpness
    changes:
      sampling: {geometry: {mirror_axes: [0, 1, 2]}}
      strong: {cutouts: 0, jitter: {brightness: 0, gamma: 0, sharpness: 1}}
  - method: fixmatch
    name: brightness, gamma
    changes:
      sampling: {geometry: {mirror_axes: [0, 1, 2]}}
      strong: {cutouts: 0, jitter: {brightness: 1, gamma: 0.7, sharpness: 0}}
  - method: fixmatch
    name: brightness, sharpness
    changes:
      sampling: {geometry: {mirror_axes: [0, 1, 2]}}
      strong: {cutouts: 0, jitter: {brightness: 1, gamma: 0, sharpness: 1}}
  - method: fixmatch
    name: gamma, sharpness
    changes:
      sampling: {geometry: {mirror_axes: [0, 1, 2]}}
      strong: {cutouts: 0, jitter: {brightness: 0, gamma: 0.7, sharpness: 1}}
  - method: fixmatch
    name: brightness, gamma, sharpness
    changes:
      sampling: {geometry: {mirror_axes: [0, 1, 2]}}
      strong: {cutouts: 0, jitter: {brightness: 1, gamma: 0.7, sharpness: 1}}
