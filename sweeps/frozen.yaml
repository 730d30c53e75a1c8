# Pretrained networks at full size on a laptop. A frozen network runs once on each slice, and only a head trains.
# Its outputs are cached, so more seeds, folds and variants cost seconds.
task: nc_vs_impaired
evaluation: {seeds: [0, 1, 2], test: sealed}

image: {size: 224}
model: {backbone: resnet18.tv_in1k, freeze: all, fusion: none, dropout: 0.5}
training: {epochs: 20, patience: null, batch_size: 64, lr: 3e-4, schedule: cosine, weight_decay: 0.1}
augmentation: {views: 0}  # each augmented view would cost one more pass over the slices
tune: {training.lr: [1e-4, 3e-4, 1e-3]}

variants:
  resnet18: {label: Frozen ResNet-18}
  resnet18_fused: {label: Frozen ResNet-18 + clinical, model.fusion: late, clinical.encoder: logistic}
  dinov2: {label: Frozen DINOv2-small, model.backbone: vit_small_patch14_dinov2, quick: {image.size: 70}}

tables:
  frozen:
    title: Frozen networks
    rows:
      - resnet18
      - {variant: dinov2, against: resnet18}
      - {variant: resnet18_fused, against: clinical_only}
