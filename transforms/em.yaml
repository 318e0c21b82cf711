# 2D electron microscopy tiles, after section 6.4.3 of the thesis: padding to one size, flips, quarter turns and jitter.

ignore_value: 255  # what your label maps hold where nobody annotated
patch_size: [256, 256]

preprocessing:
  _target_: Compose
  transforms:
    - _target_: LoadImaged
      keys: [image, label]
      ensure_channel_first: true
      allow_missing_keys: true
    - _target_: NormalizeIntensityd
      keys: image
    - _target_: monai_semiweak.transforms.SparsePadd
      keys: image
      label_keys: label
      ignore_value: "@ignore_value"
      allow_missing_keys: true
      spatial_size: "@patch_size"

augmentation:
  _target_: Compose
  transforms:
    - _target_: monai_semiweak.transforms.RandSparseAffined
      keys: image
      label_keys: label
      ignore_value: "@ignore_value"
      allow_missing_keys: true
      spatial_size: "@patch_size"
      mirror_axes: [0, 1]
      transpose: true
    - _target_: monai_semiweak.transforms.RandJitterd
      keys: image
      brightness: 0.2
      contrast: 0.2

postprocessing:
  _target_: Compose
  transforms:
    - _target_: Invertd
      keys: pred
      orig_keys: image
      transform: "@preprocessing"
      nearest_interp: false
    - _target_: AsDiscreted
      keys: pred
      argmax: true
