# Table A15: FixMatch's threshold and number of CutOuts. Give OpenOrganelle's folder as --data.
# The thesis does not name the mix or the cases that it scored. These are the ones of table 11.
version: 1
title: Threshold and CutOut for FixMatch
preset: dsp_openorganelle
datasets: [HeLa-2]
splits: 10
validation: 0.22
test: 0.22
metric: pooled_dice
score_on: validation
acr: [8]
mixes: [mixed]
methods:
  - {method: fixmatch, options: {threshold: 0}}
  - {method: fixmatch, options: {threshold: 0.1}}
  - {method: fixmatch, options: {threshold: 0.2}}
  - {method: fixmatch, options: {threshold: 0.3}}
  - {method: fixmatch, options: {threshold: 0.4}}
  - {method: fixmatch, options: {threshold: 0.5}}
  - {method: fixmatch, options: {threshold: 0.6}}
  - {method: fixmatch, options: {threshold: 0.7}}
  - {method: fixmatch, options: {threshold: 0.8}}
  - {method: fixmatch, options: {threshold: 0.9}}
  - {method: fixmatch, options: {threshold: 0.95}}
  - {method: fixmatch, name: 0 CutOuts, changes: {strong: {cutouts: 0}}}
  - {method: fixmatch, name: 1 CutOuts, changes: {strong: {cutouts: 1}}}
  - {method: fixmatch, name: 2 CutOuts, changes: {strong: {cutouts: 2}}}
  - {method: fixmatch, name: 3 CutOuts, changes: {strong: {cutouts: 3}}}
  - {method: fixmatch, name: 4 CutOuts, changes: {strong: {cutouts: 4}}}
  - {method: fixmatch, name: 5 CutOuts, changes: {strong: {cutouts: 5}}}
  - {method: fixmatch, name: 6 CutOuts, changes: {strong: {cutouts: 6}}}
  - {method: fixmatch, name: 7 CutOuts, changes: {strong: {cutouts: 7}}}
  - {method: fixmatch, name: 8 CutOuts, changes: {strong: {cutouts: 8}}}
  - {method: fixmatch, name: 9 CutOuts, changes: {strong: {cutouts: 9}}}
  - {method: fixmatch, name: 10 CutOuts, changes: {strong: {cutouts: 10}}}
