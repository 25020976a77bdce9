# Shallow Alignment's target: the mean patch of RN50's third stage, through a trainable linear map.
# It needs no SAM, and runs on a CPU. Add grey and colour to `variants` for the ablation.
# Paths start at this file. `cube-ray fetch data` in the folder above gets the data; otherwise a run
# downloads it to the store. docs/recipes.md has the method and its credit.
store: ../store
fetch: true
datasets:
  things-eeg2:
    recordings: ../data/eeg
    images: ../data/images
    colours: ../data/colour_annotations
encoders: [RN50]
experiments: [objects]
protocols: [intra]
variants: [image]
target: {kind: patch_mean, layer: 3}

# `cube-ray tune` chooses the stage and the epoch instead, on held-out training concepts.
search:
  space: {target.layer: [1, 2, 3, 4]}
