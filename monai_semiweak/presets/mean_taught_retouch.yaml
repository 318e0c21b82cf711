# Sections 4.3.3 to 4.3.5 of the thesis, for retinal OCT, a B-scan at a time.
epochs: 100
slices_per_case: 49
warm_start: false
plan:
  preprocessing: {thick_axis_first: true, spacing: [null, null, null], size: [null, 200, 200], flatten_axis: 1}
  sampling:
    patch: [200, 200]
    batch_size: 16
    geometry: {mirror_axes: [1]}
    jitter: {brightness: 0.1, contrast: 0.1}
  strong:
    jitter: {brightness: 0.4, contrast: 0.4}
    flip_axes: [1]
    cutouts: 0
  network: {name: ThesisUNet2D, channels: [64, 128, 256, 512, 512], strides: null, head: hidden}
  optimiser: {name: sgd, learning_rate: 0.01, weight_decay: 0, schedule: step}
  dice_weight: 0
  validations: 10
  max_validation_cases: null
  inference: {window: [200, 200], find_one_piece: false}
options:
  mean_taught: {decay: 0.5}
