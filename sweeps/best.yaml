# Our own recipe beside the paper's image network, on the same folds. docs/best.md says how it was found.
# It needs coronal T1 slices that are aligned with one another, as OASIS's are and as `alzray prepare` makes them.
task: nc_vs_impaired
evaluation: {seeds: [0, 1, 2], test: sealed}

image: {size: 104, crop: [0.205, 0.5, 0.795, 0.82]}  # both hippocampi and the temporal lobes around them
model: {backbone: grey_matter, fusion: none, dropout: 0}
training: {epochs: 8, patience: null, batch_size: 64, lr: 3e-3, schedule: cosine, weight_decay: 0.1, precision: float32}
augmentation: {horizontal_flip: false, rotation: 0, intensity: 0}

variants:
  # These two are cheap as they are, so --quick leaves them whole.
  best_image: {label: Grey-matter map, quick: &whole {image.size: 104, training.epochs: 8}}
  best_fused: {label: Grey-matter map + clinical, model.fusion: late, clinical.encoder: logistic, quick: *whole}
  image_only:
    label: ResNet-18, as in the paper
    image: {size: 224, crop: null}
    model: {backbone: resnet18.tv_in1k, dropout: 0.5}
    training: {epochs: 200, patience: 20, batch_size: 16, lr: 1e-3, schedule: constant, weight_decay: 1e-5, precision: auto}
    augmentation: {horizontal_flip: true, rotation: 10, intensity: 0.1}

tables:
  best:
    title: Our recipe and the paper's
    rows:
      - image_only
      - {variant: best_image, against: image_only}
      - {variant: best_fused, against: clinical_only}
