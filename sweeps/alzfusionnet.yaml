# AlzFusionNet's Tables 1, 3 and 4, with the paper's own settings, and a tuned rate.
# It cross-validates, since 10% of 200 subjects measures little. For the paper's single 70:20:10 split, use
#   evaluation: {folds: 1, test_fraction: 0.1, stop_fraction: 0.222, test: open, seeds: [0, 1, 2]}
# and add test_draw: 1 if the cohort has had another sweep, which fixed its test set.
task: four_stage
evaluation: {folds: 5, test_fraction: 0.2, test: open, seeds: [0, 1, 2]}

image: {size: 224}
model: {backbone: tf_efficientnet_b7, weights: imagenet, fusion: concat, hidden: [256], dropout: 0.5}
clinical: {encoder: dense, layers: [128, 64], pca: 0.95}
training: {epochs: 50, patience: null, batch_size: 32, lr: 1e-4, weight_decay: 0}
augmentation: {horizontal_flip: true, vertical_flip: true, rotation: 15, zoom: 0.1, shift: 0.1, intensity: 0}

# Each variant chooses its own rate. `--set tune=null` gives all the paper's.
tune: {training.lr: [1e-4, 5e-4, 3e-3]}

# At the paper's rate, a few epochs would leave every network predicting the largest class. At a higher one, a layer
# between the image's features and the output memorises the subjects before the clinical branch has learnt.
quick:
  evaluation.seeds: [0]
  model: {freeze: all, hidden: []}
  augmentation.views: 2
  training: {epochs: 20, slices_per_scan: 2, lr: 3e-3, weight_decay: 0.01, schedule: cosine, class_weights: balanced}

variants:
  fused: {label: AlzFusionNet, quick: {model.backbone: efficientnet_b0}}
  mri_only: {label: EfficientNet-B7, model.fusion: none, quick: {model.backbone: efficientnet_b0}}
  clinical_mlp: {label: Clinical branch alone, model.backbone: none}
  plain_cnn: {label: Plain CNN, model.fusion: none, model.backbone: plain_cnn, quick: {model.freeze: null}}
  vgg16: {label: VGG16, model.fusion: none, model.backbone: vgg16, quick: {model.backbone: vgg16_pooled}}
  resnet: {label: ResNet-18, model.fusion: none, model.backbone: resnet18}
  alexnet: {label: AlexNet, model.fusion: none, model.backbone: alexnet, quick: {model.weights: random}}

tables:
  table3_networks:
    title: "Table 3: image networks alone"
    against: mri_only
    extras: [training_accuracy]
    rows: [plain_cnn, vgg16, resnet, alexnet, mri_only]
  table4_modalities:
    title: "Table 4: each modality, and both"
    against: fused
    extras: [training_time, parameters]
    rows: [clinical_mlp, {variant: mri_only, label: MRI only}, fused]
