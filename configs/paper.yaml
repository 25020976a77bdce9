# The paper's grid. Paths start at this file; docs/data.md says how to get the data.
# What is left out takes the paper's value (docs/configuration.md).
name: paper
store: ../store
fetch: true  # data that is not at these paths is downloaded to the store; MEG needs your images
datasets:
  things-eeg2:
    recordings: ../data/eeg
    images: ../data/images
    colours: ../data/colour_annotations
  things-meg:
    recordings: ../data/meg
    images: ../data/object_images
    colours: ../data/colour_annotations
encoders: [RN50, RN101, ViT-B-32, ViT-B-16, ViT-L-14, coca_ViT-B-32, coca_ViT-L-14]
headline: {encoder: RN50, colour_encoder: coca_ViT-L-14}
experiments: [objects, colour, time]
protocols: [intra, inter]
variants: [image, grey, colour, image2]  # image2 is our control for the gain from ensembling
seeds: [0]
