# NeuroNet-AD on NC against AD: its row of Table 2 and, with --external COHORT, the binary row of Table 7.
extends: neuronet_ad.yaml
task: nc_vs_ad

variants:
  image_only: {label: ResNet-18, model.cbam: false, model.fusion: none}

tables:
  binary:
    title: NC against AD
    against: full
    rows: [full, image_only]
