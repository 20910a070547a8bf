# robot_localization's map filter, on the localizer's pose and velocity. This example has not been run.
#
#   ros2 launch lake_localizer localize.launch.py model:=MODEL use:=gps,compass tf:=none
#   ros2 run robot_localization ekf_node --ros-args -r __node:=ekf_map --params-file robot_localization.yaml
#
# The GPS and the compass reach this filter only through the localizer. Do not add navsat_transform_node's odometry or
# the IMU's yaw, or they count twice. Something else must broadcast odom to base_link.
ekf_map:
  ros__parameters:
    frequency: 10.0
    two_d_mode: true
    map_frame: lake_map
    world_frame: lake_map
    odom_frame: odom
    base_link_frame: base_link

    odom0: /lake_localizer/odometry
    odom0_config: [true, true, false,    # x, y, z
                   false, false, true,   # roll, pitch, yaw
                   true, true, false,    # their velocities
                   false, false, true,
                   false, false, false]  # accelerations
    # No rejection threshold, and not differential: a jump is a correction, and must not become a velocity.
    odom0_differential: false
