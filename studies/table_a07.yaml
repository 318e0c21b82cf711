# Table A7: FixMatch's weak flips, without CutOut. Give RETOUCH's folder as --data.
# Appendix B does not name its data or budget. These are the ones of tables 5 to 7.
version: 1
title: Flips for FixMatch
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
    name: horizontal, vertical, longitudinal
    changes: {sampling: {geometry: {mirror_axes: [0, 1, 2]}}, strong: {cutouts: 0}}
  - method: fixmatch
    name: vertical, longitudinal
    changes: {sampling: {geometry: {mirror_axes: [0, 1]}}, strong: {cutouts: 0}}
  - method: fixmatch
    name: horizontal, longitudinal
    changes: {sampling: {geometry: {mirror_axes: [0, 2]}}, strong: {cutouts: 0}}
  - method: fixmatch
    name: longitudinal
    changes: {sampling: {geometry: {mirror_axes: [0]}}, strong: {cutouts: 0}}
  - method: fixmatch
    name: no flips
    changes: {sampling: {geometry: {mirror_axes: []}}, strong: {cutouts: 0}}
