# A draft: read it before training.
# - Found 3 images, 2 with a label. See that they pair up.
# - Took [255] for 'not annotated'. If that is a structure, move it to classes.
# - Give the classes their names. Move a value that means 'not annotated' to unannotated: [value].
# - If the masks were only drawn on some slices, add slices: painted, or list each case's slices.
# - If several cases show one person, give each of them the same patient.
version: 1
classes: {background: 0, class_1: 1, class_2: 2}
unannotated: [255]
cases:
  a: {image: images/a.nii, mask: labels/a.nii}
  b: {image: images/b.nii, mask: labels/b.nii}
  c: {image: images/c.nii}
