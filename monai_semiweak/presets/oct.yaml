# Retinal OCT whose depth runs down the rows of each B-scan. The retina is flattened; the rest is the planner's.
plan:
  preprocessing: {flatten_axis: 1}
