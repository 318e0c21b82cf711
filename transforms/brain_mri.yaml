# Skull-stripped brain MRI with any number of channels: one 4D file, or a list of files, a case.

ignore_value: 255  # what your label maps hold where nobody annotated
pixdim: [2.0, 2.0, 2.0]
patch_size: [96, 96, 32]

preprocessing:
  _target_: Compose
  transforms:
    - _target_: LoadImaged
      keys: [image, label]
      ensure_channel_first: true
      allow_missing_keys: true
    - _target_: Orientationd
      keys: [image, label]
      axcodes: RAS
      labels: null
      allow_missing_keys: true
    - _target_: NormalizeIntensityd
      keys: image
      nonzero: true
      channel_wise: true
    - _target_: monai_semiweak.transforms.SparseSpacingd
      keys: image
      label_keys: label
      ignore_value: "@ignore_value"
      allow_missing_keys: true
      pixdim: "@pixdim"

augmentation:
  _target_: monai_semiweak.transforms.RandSparseAffined
  keys: image
  label_keys: label
  ignore_value: "@ignore_value"
  allow_missing_keys: true
  spatial_size: "@patch_size"
  mirror_axes: [0, 1]
  rotation: 15
  zoom: 0.15
  prob: 0.5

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
