project_dir: project
train: train
val: val
nc: 2
names: [pair, solo]
