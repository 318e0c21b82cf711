# Two views of a normalised 2D or 3D image for consistency training, such as FixMatch or Con2R. Put `views` last.
# `image` becomes the weak view. `image_strong`, `image_cut` and `label` match it voxel for voxel.

cutout_size: 16

views:
  _target_: monai_semiweak.transforms.RandViewsd
  keys: image
  label_keys: label
  allow_missing_keys: true
  flip_axes: [0, 1]
  weak: {brightness: 0.1, contrast: 0.1}
  strong: {brightness: 0.4, contrast: 0.4, gamma: 0.4, sharpness: 1.0, noise: 0.2}
  cutouts: 9
  cutout_prob: 0.5
  cutout_size: "@cutout_size"
