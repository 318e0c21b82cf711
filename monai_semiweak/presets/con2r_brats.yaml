# Sections 5.3.3 and 5.3.4 of the thesis, for brain tumour MRI.
epochs: 100
plan:
  preprocessing: {spacing: [null, null, null], size: [155, 110, 110]}
  sampling:
    patch: [32, 110, 110]
    batch_size: 2
    geometry: {rotation: 0, zoom: 0, stretch: 0, mirror_axes: [0, 1]}
    jitter: {brightness: 0, contrast: 0, shift: 0, gamma: 0, sharpness: 0, shading: 0, noise: 0}
  strong:
    jitter: {brightness: 1, contrast: 0, shift: 0, gamma: 0, sharpness: 1, shading: 0, noise: 0}
    flip_axes: []
    cutouts: 1
    cutout_size: 16
  network: {name: ThesisUNet3D, channels: [64, 128, 256, 256], strides: null}
  optimiser: {name: sgd, learning_rate: 0.01, weight_decay: 0.00001, schedule: constant}
  dice_weight: 0
  validations: 10
  max_validation_cases: null
  inference: {window: [32, 110, 110], mirror_axes: [], find_one_piece: false}
options:
  con2r: {num_samples: 3375, receptive_size: [32, 32, 32], alpha: 0.2}
