# Table 1: Mean-taught Deep Supervision, part by part. Give RETOUCH's folder as --data.
# A smaller batch takes more steps for its 100 epochs, hence `length`.
version: 1
title: Ablation of Mean-taught Deep Supervision
preset: mean_taught_retouch
datasets: [Spectralis]
splits: 10
validation: 5
test: 5
metric: miou
score_on: validation
slices: [24]
mixes: [image]
methods:
  - {method: self_taught, name: Self-taught}
  - method: mean_taught
    name: student, decay 0.1, weak jitter
    options: {decay: 0.1, student_predicts: true}
    length: 1.6
    changes: {sampling: {batch_size: 10}, strong: {jitter: {brightness: 0.1, contrast: 0.1}}}
  - method: mean_taught
    name: student, decay 0.1
    options: {decay: 0.1, student_predicts: true}
    length: 1.6
    changes: {sampling: {batch_size: 10}}
  - method: mean_taught
    name: teacher, decay 0.1
    options: {decay: 0.1}
    length: 1.6
    changes: {sampling: {batch_size: 10}}
  - method: mean_taught
    name: teacher, decay 0.5
    options: {decay: 0.5}
    length: 1.6
    changes: {sampling: {batch_size: 10}}
  - method: mean_taught
    name: teacher, decay 0.5, no MSE
    options: {decay: 0.5, consistency_weight: 0}
    length: 1.6
    changes: {sampling: {batch_size: 10}}
