# How soon after their first scan does a subject get worse, and does that scan say more than the first visit's values?
# It needs a cohort with later visits, such as OASIS-2, OASIS-3 or ADNI. For a table with a time and an event, write
# `task: {time: COLUMN, event: COLUMN}`. docs/tasks.md has the rules, and this sweep's results.
task: time_to_worsening
evaluation: {seeds: [0, 1, 2], test: sealed}

# Events are few, so every model here is linear.
image: {size: 224}
model: {backbone: resnet18.tv_in1k, freeze: all}

variants:
  full:
    label: Frozen ResNet-18 + clinical
    model: {fusion: late}
    clinical: {encoder: logistic}
    training: {epochs: 20, patience: null, lr: 3e-4, schedule: cosine, weight_decay: 0.1}
    augmentation: {views: 0}
  image_only:
    label: Cox on frozen ResNet-18
    model: {estimator: cox, fusion: none, options: {alpha: 100}}

tables:
  survival:
    title: Time to worsening
    against: clinical_only
    rows: [full, image_only]
