# The papers' networks, cut down to learn the demo lake on two cores in minutes.
# docs/papers.md says how each of these departs from the papers.
place_cnn:
  width: 0.25
  image_size: 131
  initialization: he
  input_scale: 0.0167
  optimizer: adam
  learning_rate: 0.001
  weight_decay: 0.01
  dropout: 0.1
  colour_jitter: 0.15
  iterations: 3000
  rate_step_factor: 0.75
pose_cnn:
  width: 0.25
  image_size: 131
  initialization: he
  input_scale: 0.0167
  optimizer: adam
  learning_rate: 0.0007
  weight_decay: 0.01
  dropout: 0.0
  colour_jitter: 0.15
  max_gradient_norm: null
  iterations: 2500
surf_cnn:
  filters: [128, 128, 128, 128, 128]
  hidden: 256
  iterations: 1500
