# The paper's grid with the choices of the authors' released code, where the two differ
# (docs/method.md). It shares its store with paper.yaml, and so its segments.
name: released
store: ../store
fetch: true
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
seeds: [0]
variants: [image, joined]  # one decoder for both views, in place of two
segmentation: {fill: median}
training: {similarity: dot, projector: [512, 256], patience: 5}
