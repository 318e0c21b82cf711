# Sections 5.3.3 and 5.3.4 of the thesis, for retinal OCT.
like: con2r_brats
plan:
  preprocessing: {size: [49, 160, 160]}
  sampling: {patch: [16, 160, 160]}
  inference: {window: [16, 160, 160]}
options:
  con2r: {num_samples: 1728, receptive_size: [16, 16, 16]}
