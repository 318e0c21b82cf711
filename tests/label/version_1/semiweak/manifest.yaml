# Written by semiweak serve, which will overwrite any edit.
version: 1
classes: {background: 0, liver: 1, cyst: 2}
channels: [channel 0]
slices: all
unannotated: [-1]
cases:
  a_0000: {image: ../a_0000.nii.gz, mask: labels/final/a_0000.nii.gz}
  b: {image: ../b.nrrd, mask: labels/final/b.nii.gz}
  c: {image: ../c.nii.gz}
