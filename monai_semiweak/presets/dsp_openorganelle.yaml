# Sections 6.4.3 and 6.4.4 and appendix C.5 of the thesis, for electron microscopy, a slice at a time.
epochs: 100
slices_per_case: 167
plan:
  preprocessing: {thick_axis_first: false, spacing: [null, null, null]}
  sampling:
    patch: [500, 500]
    batch_size: 16
    geometry: {mirror_axes: [0, 1], transpose: true}
    jitter: {brightness: 0.2, contrast: 0.2}
  strong:
    jitter: {brightness: 0.4, contrast: 0.4}
    flip_axes: [0, 1]
    cutouts: 9
    cutout_size: 32
    cutout_prob: 0.5
  network: {name: ThesisUNet2D, channels: [64, 128, 256, 512, 512], strides: null}
  optimiser: {name: adamw, learning_rate: 0.00006, weight_decay: 0.01, schedule: constant}
  dice_weight: 0
  validations: 10
  max_validation_cases: null
  inference: {window: [500, 500], find_one_piece: false}
options:
  dsp: {weight: 0.1, pseudo_label_weight: 1}
  con2r: {receptive_size: [16, 16], both_views: true}
  fixmatch: {threshold: 0}
