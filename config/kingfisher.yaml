# The defaults. Copy this file and keep only what differs on your boat. docs/settings.md explains every key.
# A mount that is null comes from /tf_static, or else is the Kingfisher's.
model: null            # the model folder for the launch file and the nodes
origin: null           # [latitude, longitude] of lake_map; by default a round coordinate near the surveys
use: []                # sensors that help the camera: compass, gps
topics:                # found by type in a bag; the nodes' defaults are in docs/nodes.md
  image: null
  camera_info: null
  pan: null
  zoom: null
  fix: null
  heading: null
  tf_static: null
camera:
  position: null       # metres forward, left and up from base_link; on a Kingfisher [-0.43, 0.0, 0.255]
  fixed_pan_deg: null  # for a camera without a pan topic; 90 is starboard
  fixed_tilt_deg: null
  roll_deg: null       # 180 for a camera that hangs upside down
  pan_direction: clockwise
  max_pan_age_s: 3.0
  calibration: null
  rectified: null      # by default as the image topic's name says
  zoom: null
gps:
  position: null       # on a Kingfisher [0.08, -0.118, 0.01]
  max_gap_s: 3.0
  sigma_m: 1.5
  symphony_epsg: 32632
compass:
  convention: null     # enu, ned or upside_down; by default as the message's type says
  unit: null           # radians or degrees; likewise
  yaw_deg: null        # how far the sensor is turned to the left on the boat
  declination_deg: 0.0 # east positive
  sigma_deg: 4.0
runtime:
  provider: auto       # or cpu, or cuda
  threads: 2
