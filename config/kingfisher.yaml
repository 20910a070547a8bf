# The defaults, which are the Kingfisher's. Copy this file and keep only what differs on your boat.
# docs/settings.md explains every key.
model: null            # the model folder for the launch file and the nodes
origin: null           # [latitude, longitude] of lake_map; by default a round coordinate near the surveys
use: []                # sensors that help the camera: compass, gps
topics:                # found by type in a bag; the nodes' defaults are in docs/nodes.md
  image: null
  camera_info: null
  pan: null
  fix: null
  heading: null
camera:
  position: [-0.43, 0.0, 0.255]   # metres forward, left and up from base_link
  fixed_pan_deg: null             # for a camera without a pan topic; 90 is starboard
  fixed_tilt_deg: 0.0
  pan_direction: clockwise
  max_pan_age_s: 3.0
  calibration: null
gps:
  position: [0.08, -0.118, 0.01]
  max_gap_s: 3.0
  sigma_m: 1.5
  symphony_epsg: 32632
compass:
  convention: enu      # or ned, or upside_down
  unit: radians        # or degrees
  declination_deg: 0.0 # east positive
  sigma_deg: 4.0
runtime:
  provider: auto       # or cpu, or cuda
  threads: 2
