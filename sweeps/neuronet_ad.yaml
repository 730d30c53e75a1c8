# NeuroNet-AD with the paper's own settings, and a tuned rate. The sweeps for its tables extend this file.
task: three_class
evaluation: {folds: 5, test_fraction: 0.2, test: open, seeds: [0, 1, 2]}

image: {size: 224}
model:
  backbone: resnet18.tv_in1k  # torchvision's weights
  weights: imagenet
  cbam: true
  fusion: mgca
  heads: 4
  embedding: 256
  dropout: 0.5
clinical:
  encoder: text
  text_model: google-bert/bert-base-uncased
  select: 5
training: {epochs: 200, patience: 20, batch_size: 16, lr: 1e-3, weight_decay: 1e-5}
augmentation: {horizontal_flip: true, rotation: 10, intensity: 0.1}

# Each variant chooses its own rate, so that no verdict is the rate's. `--set tune=null` gives all the paper's.
tune: {training.lr: [1e-4, 3e-4, 1e-3]}

quick:
  evaluation.seeds: [0]
  model.freeze: most  # the layers before MGCA run once
  augmentation.views: 2
  training.slices_per_scan: 4  # a scan's slices are much alike, and all have the same clinical values
  # At this rate the weights swing from epoch to epoch, and three epochs offer too few to choose from.
  training.schedule: cosine

variants:
  full: {label: NeuroNet-AD}
