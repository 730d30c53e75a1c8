# Who is worse within two years of their first scan, and does that scan say more than the first visit's values?
# It needs a cohort with later visits, such as OASIS-2, OASIS-3 or ADNI. docs/tasks.md has the rule, and its results.
task: {worsens_within_days: 730}
evaluation: {seeds: [0, 1, 2], test: sealed}

# Few subjects get worse, so every model here is linear.
image: {size: 224}
model: {estimator: logistic, backbone: none}

variants:
  rating: {label: First CDR alone, clinical.use: CDR}
  volumes: {label: Volumes alone, clinical.use: volumes}
  image_only:
    label: Frozen ResNet-18
    model: {backbone: resnet18.tv_in1k, freeze: all, fusion: none, options: {C: 0.01}}
  full:
    label: Frozen ResNet-18 + clinical
    model: {estimator: null, backbone: resnet18.tv_in1k, freeze: all, fusion: late}
    clinical: {encoder: logistic}
    training: {epochs: 20, patience: null, lr: 3e-4, schedule: cosine, weight_decay: 0.1}
    augmentation: {views: 0}

tables:
  progression:
    title: Who gets worse
    against: clinical_only
    rows: [full, image_only, volumes, rating]
