# NeuroNet-AD's Tables 4, 5 and 6: the whole model against image networks trained the same way.
# A second table has the usual models of the clinical table, which take seconds.
# With --external COHORT it also gives the multiclass row of Table 7.
extends: neuronet_ad.yaml

variants:
  image_only: &image_only {label: ResNet-18, model.cbam: false, model.fusion: none}
  vgg16: {<<: *image_only, label: VGG16, model.backbone: vgg16, quick: {model.backbone: vgg16_pooled}}
  mobilenet: {<<: *image_only, label: MobileNet, model.backbone: mobilenetv2_100}
  efficientnet: {<<: *image_only, label: EfficientNet, model.backbone: efficientnet_b0}
  vit: {<<: *image_only, label: ViT, model.backbone: vit_base_patch16_224, quick: {model.backbone: vit_tiny_patch16_224}}
  # Every clinical value and measured volume, without the paper's feature vote.
  logistic: &table {label: Logistic regression, model.estimator: logistic, model.backbone: none, clinical.select: null}
  svm: {<<: *table, label: SVM, model.estimator: svm}
  random_forest: {<<: *table, label: Random forest, model.estimator: random_forest}
  xgboost: {<<: *table, label: XGBoost, model.estimator: xgboost}
  lightgbm: {<<: *table, label: LightGBM, model.estimator: lightgbm}

tables:
  table4_models:
    title: "Tables 4 and 5: NeuroNet-AD and the baseline networks"
    against: full
    extras: [parameters]
    rows: [full, image_only, vgg16, mobilenet, efficientnet, vit]
  clinical_models:
    title: NeuroNet-AD and the usual models of the clinical table
    against: full
    rows: [full, logistic, svm, random_forest, xgboost, lightgbm]
