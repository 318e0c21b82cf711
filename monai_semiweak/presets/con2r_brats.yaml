# Sections 5.3.3 and 5.3.4 of the thesis, for brain tumour MRI.
epochs: 100
plan:
  preprocessing: {spacing: [null, null, null], size: [155, 110, 110]}
  sampling:
    patch: [32, 110, 110]
    batch_size: 2
    geometry: {mirror_axes: [0, 1]}
  strong:
    jitter: {brightness: 1, sharpness: 1}
    cutouts: 1
    cutout_size: 16
  network: {name: ThesisUNet3D, channels: [64, 128, 256, 256], strides: null}
  optimiser: {name: sgd, learning_rate: 0.01, weight_decay: 0.00001, schedule: constant}
  dice_weight: 0
  validations: 10
  max_validation_cases: null
  inference: {window: [32, 110, 110], find_one_piece: false}
options:
  con2r: {num_samples: 3375, receptive_size: [32, 32, 32], alpha: 0.2}
