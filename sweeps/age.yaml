# Brain age from whole volumes: the linear model that is hard to beat, and a small 3-D network.
# docs/volumes.md has its results.
task: {predict: Age}
evaluation: {test: sealed}

image: {input: volume}
model: {fusion: none}

variants:
  ridge: {label: Ridge on voxels, model: {backbone: voxels, estimator: ridge}}
  cnn3d:
    label: 3-D CNN
    image.resolution: 4
    model: {backbone: cnn3d, dropout: 0}
    training: {epochs: 30, patience: null, batch_size: 8, lr: 1e-3, schedule: cosine, warmup: 1, loss: mae}
    augmentation: {horizontal_flip: true, rotation: 0, intensity: 0}

tables:
  age:
    title: Age from the scan alone
    rows:
      - {variant: ridge, against: training_mean}
      - {variant: cnn3d, against: ridge}
