# RPA's recipe: the whole patch grid of ViT-H's block 11, through a residual adapter. It wants a
# GPU, and 11 GB of disk for each view. Add grey and colour to `variants` for the ablation.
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
    window: [0, 0.7]
encoders: ["ViT-H-14:laion2b_s32b_b79k"]
experiments: [objects]
protocols: [intra]
variants: [image]
target: {kind: patch_grid, layer: 11}
decoder: {kind: spatial_filters}
