# A first sweep. Try it on the synthetic cohort:   alzray sweep sweeps/starter.yaml
# Then on your own data:                           alzray sweep sweeps/starter.yaml --cohort cohort.yaml --quick
task: three_class
evaluation:
  folds: 5
  test: sealed    # the test set stays unseen; set `open` once, when your choices are final

model: {backbone: resnet18, fusion: concat}
training: {epochs: 20, patience: 5, lr: 3e-4, schedule: cosine}

# Each variant chooses its own rate, so that a verdict is about the variant and not about the rate.
tune: {training.lr: [1e-4, 3e-4, 1e-3]}

# For a first look on a CPU, the backbone runs once on each slice, and only the rest trains.
quick: {model.freeze: all, augmentation.views: 0, training.epochs: 20, training.patience: null}

# A variant is the settings above with a few changed.
variants:
  fused: {label: MRI and clinical values}
  image_only: {label: MRI alone, model.fusion: none}
  no_cognitive: {label: Without cognitive scores, clinical.cognitive: false}

tables:
  results:
    title: What each input adds
    against: fused
    rows: [fused, image_only, no_cognitive]
