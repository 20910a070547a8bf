# The papers' CaffeNets at their published width and image size, with a recipe that learns in minutes on two cores.
# docs/papers.md says how it departs from the papers.
place_cnn:
  initialization: he
  input_scale: 0.0167
  optimizer: adam
  learning_rate: 0.0002
  weight_decay: 0.01
  dropout: 0.1
  colour_jitter: 0.15
  iterations: 600
  rate_step_factor: 0.75
pose_cnn:
  initialization: he
  input_scale: 0.0167
  optimizer: adam
  learning_rate: 0.0002
  weight_decay: 0.01
  dropout: 0.0
  colour_jitter: 0.15
  max_gradient_norm: null
  iterations: 600
