# Retinal OCT volumes, (columns, depth, B-scans), after sections 4.3.3 and 5.3.3 of the thesis.
# For single B-scans, give both sizes two numbers and mirror axis 0 alone.

ignore_value: 255  # what your label maps hold where nobody annotated
depth_axis: 1  # the spatial axis that runs from the vitreous to the choroid
resized: [160, 160, -1]
patch_size: [-1, -1, 16]
mirror_axes: [0, 2]

preprocessing:
  _target_: Compose
  transforms:
    - _target_: LoadImaged
      keys: [image, label]
      ensure_channel_first: true
      allow_missing_keys: true
    - _target_: monai_semiweak.transforms.FlattenRetinad
      keys: image
      label_keys: label
      ignore_value: "@ignore_value"
      allow_missing_keys: true
      depth_axis: "@depth_axis"
    - _target_: ScaleIntensityd
      keys: image
    - _target_: monai_semiweak.transforms.SparseResized
      keys: image
      label_keys: label
      ignore_value: "@ignore_value"
      allow_missing_keys: true
      spatial_size: "@resized"

augmentation:
  _target_: monai_semiweak.transforms.RandSparseAffined
  keys: image
  label_keys: label
  ignore_value: "@ignore_value"
  allow_missing_keys: true
  spatial_size: "@patch_size"
  mirror_axes: "@mirror_axes"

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
