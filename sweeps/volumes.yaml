# Do the volumes that were measured from the scan tell the classes apart, and do they add to the clinical values?
# It trains no network, and takes seconds. docs/best.md has its results on OASIS-1.
task: nc_vs_impaired
evaluation: {seeds: [0, 1, 2], test: sealed}
model: {estimator: logistic, backbone: none}

variants:
  volumes: {label: Volumes alone, clinical.use: volumes}
  both: {label: Volumes and clinical values}

tables:
  volumes:
    title: What the volumes add
    rows:
      - volumes
      - {variant: both, against: clinical_only}
