# MAVROS, to give ArduPilot the localizer's odometry as its external navigation. This example has not been run.
#
#   ros2 launch lake_localizer localize.launch.py model:=MODEL use:=gps tf:=none fix_topic:=/mavros/global_position/raw/fix
#   ros2 run mavros mavros_node --ros-args -r __ns:=/mavros -p fcu_url:=/dev/ttyACM0 \
#       --params-file $(ros2 pkg prefix mavros)/share/mavros/launch/apm_config.yaml --params-file mavros.yaml
#   ros2 run topic_tools relay /lake_localizer/odometry /mavros/odometry/out
#
# Load ardupilot.param into the autopilot. Then set its EKF origin to the origin in the model's model.json, by
# /mavros/global_position/set_gp_origin or from a ground station, before the GPS has a fix: it is set only once.
# The localizer must read raw/fix. The topic global_position/global is the autopilot's own estimate, made from this one.
/**:
  ros__parameters:
    # MAVROS turns odometry into ArduPilot's axes through the fixed frames that it makes for these two.
    map_frame_id: lake_map
    base_link_frame_id: base_link
