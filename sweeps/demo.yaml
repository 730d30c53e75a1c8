# `make demo`: an ablation on an invented cohort, where the right answer is known.
# Disease shows in the images and in the Memory score, each with noise of its own. Mood is noise alone.
synthetic: {subjects: 400, image_noise: 0.7, memory_noise: 1.4}
evaluation: {seeds: [0, 1, 2], test: open}

image: {size: 64}
model: {backbone: resnet18.tv_in1k, freeze: all, fusion: late}
clinical: {encoder: logistic}
training: {epochs: 10, patience: null, lr: 1e-3, schedule: cosine, weight_decay: 0.1}
augmentation: {views: 1}
tune: {training.lr: [3e-4, 1e-3, 3e-3]}
quick: {training.epochs: 10}  # a sweep without a cohort is a quick one, and this is cheap as it is

variants:
  full: {label: Images and clinical values}
  no_images: {label: Without the images, model: {backbone: none, fusion: concat}}
  no_memory: {label: Without Memory, clinical.drop: [Memory]}
  no_mood: {label: Without Mood, clinical.drop: [Mood]}

tables:
  demo:
    title: Removing one input
    against: full
    rows: [full, no_images, no_memory, no_mood]
