# One model, evaluated honestly and then with each of the field's usual mistakes.
# The controls table shows what each mistake would have claimed on your own data. No control sees the test subjects.
task: nc_vs_impaired

model: {backbone: resnet18, fusion: concat}
training: {epochs: 20, patience: 5, batch_size: 32, lr: 1e-3, schedule: cosine}
augmentation: {horizontal_flip: false, rotation: 0, intensity: 0}
quick: {training.epochs: 4}  # a network needs a few epochs to memorise subjects

variants:
  honest: {label: ResNet-18 with the clinical values}
  permuted: {control.permute_labels: true}
  slice_split: {control.split_slices: true}
  permuted_slice_split: {control: {permute_labels: true, split_slices: true}}
  cdr_as_input: {control.label_as_input: true}
