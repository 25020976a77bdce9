# Visual Blur Perception's recipe: a learned mix of twelve blurs, and the spatial-filter decoder,
# which brings its own schedule. Add grey and colour to `variants` for the ablation.
# Paths start at this file. `cube-ray fetch data` in the folder above gets the data; otherwise a run
# downloads it to the store. docs/recipes.md has the method and its credit.
store: ../store
fetch: true
datasets:
  things-eeg2:
    recordings: ../data/eeg
    images: ../data/images
    colours: ../data/colour_annotations
    channels: all
encoders: [RN50]
experiments: [objects]
protocols: [intra]
variants: [image]
target: {kind: blur_mix}
decoder: {kind: spatial_filters}
