# Every recipe beside CUBE, on the same participants and test images, and whether colour segments
# help each. The first recipe is the one that the others are tested against.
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
protocols: [intra, inter]
variants: [image, grey, colour]
axes:
  recipe:
    CUBE:
      encoders: [RN50, coca_ViT-L-14]
    ridge:
      decoder.kind: ridge
    middle_layer:
      target: {kind: patch_mean, layer: 3}
    blur_mix:
      target.kind: blur_mix
      decoder.kind: spatial_filters
      datasets.things-eeg2.channels: all
    patch_grid:
      encoders: ["ViT-H-14:laion2b_s32b_b79k"]
      target: {kind: patch_grid, layer: 11}
      decoder.kind: spatial_filters
      datasets.things-eeg2: {channels: all, window: [0, 0.7]}
