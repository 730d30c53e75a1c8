# NeuroNet-AD's four components, each off and on: 16 combinations. A main effect uses all of them, so it is sharper
# than the ablation's single pair. The verdicts are in tables/effects.
extends: neuronet_ad.yaml
evaluation: {seeds: auto, test: sealed}

factors:
  model.cbam: [false, true]
  model.fusion: [concat, mgca]
  clinical.select: [null, 5]
  clinical.encoder: [tokens, text]

quick:
  evaluation.seeds: [0]
