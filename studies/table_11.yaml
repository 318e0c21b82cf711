# Table 11: DSP's weights, temperature and prototypes, on the first split. Give OpenOrganelle's folder as --data.
version: 1
title: Sensitivity of DSP
preset: dsp_openorganelle
datasets: [HeLa-2]
splits: 1
validation: 0.22
test: 0.22
metric: pooled_dice
score_on: validation
acr: [8]
mixes: [mixed]
methods:
  - method: dsp
    name: weight 0
    options: {weight: 0}
    changes: {network: {temperature: 0.05, prototypes_per_class: 10}}
  - method: dsp
    name: weight 1
    options: {weight: 1}
    changes: {network: {temperature: 0.05, prototypes_per_class: 10}}
  - method: dsp
    name: weights 1, 0.2, 0.5, 0.3
    options: {weight: 1, kind_weights: [1, 0.2, 0.5, 0.3]}
    changes: {network: {temperature: 0.05, prototypes_per_class: 10}}
  - method: dsp
    name: weight 0.1
    options: {weight: 0.1}
    changes: {network: {temperature: 0.05, prototypes_per_class: 10}}
  - method: dsp
    name: weight 0.01
    options: {weight: 0.01}
    changes: {network: {temperature: 0.05, prototypes_per_class: 10}}
  - method: dsp
    name: temperature 1
    options: {weight: 0.1}
    changes: {network: {temperature: 1, prototypes_per_class: 10}}
  - method: dsp
    name: temperature 0.5
    options: {weight: 0.1}
    changes: {network: {temperature: 0.5, prototypes_per_class: 10}}
  - method: dsp
    name: temperature 0.01
    options: {weight: 0.1}
    changes: {network: {temperature: 0.01, prototypes_per_class: 10}}
  - method: dsp
    name: temperature 0.005
    options: {weight: 0.1}
    changes: {network: {temperature: 0.005, prototypes_per_class: 10}}
  - method: dsp
    name: 1 prototype
    options: {weight: 0.1}
    changes: {network: {temperature: 0.05, prototypes_per_class: 1}}
  - method: dsp
    name: 5 prototypes
    options: {weight: 0.1}
    changes: {network: {temperature: 0.05, prototypes_per_class: 5}}
  - method: dsp
    name: 5 prototypes, neither loss
    options: {weight: 0, pseudo_label_weight: 0}
    changes: {network: {temperature: 0.05, prototypes_per_class: 5}}
