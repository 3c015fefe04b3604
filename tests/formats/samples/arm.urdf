<?xml version="1.0"?>
<robot name="arm">
  <material name="gris"><color rgba="0.6 0.6 0.6 1"/></material>
  <link name="base">
    <inertial><mass value="0"/></inertial>
    <collision><geometry><box size="0.2 0.2 0.1"/></geometry></collision>
    <collision><origin xyz="0 0 -0.05"/><geometry><plane normal="0 0 1"/></geometry></collision>
  </link>
  <link name="épaule">
    <inertial>
      <origin xyz="0 0 0.15" rpy="0 0 0.3"/>
      <mass value="1.5"/>
      <inertia ixx="0.012" iyy="0.012" izz="0.001" ixy="0" ixz="0.0002" iyz="0"/>
    </inertial>
    <visual><geometry><mesh filename="meshes/wedge.obj" scale="0.2"/></geometry><material name="gris"/></visual>
    <collision name="tube"><origin xyz="0 0 0.15"/><geometry><cylinder radius="0.03" length="0.3"/></geometry></collision>
  </link>
  <link name="palm">
    <inertial><mass value="0.4"/></inertial>
    <collision><geometry><mesh filename="package://samples/meshes/wedge.stl" scale="0.1 0.1 0.1"/></geometry></collision>
    <contact><lateral_friction value="0.9"/><restitution value="0.1"/></contact>
  </link>
  <link name="thumb"><collision><geometry><capsule radius="0.01" length="0.04"/></geometry></collision></link>
  <link name="finger"><collision><geometry><sphere radius="0.01"/></geometry></collision></link>
  <link name="tool"/>
  <joint name="lift" type="revolute">
    <parent link="base"/><child link="épaule"/><origin xyz="0 0 0.06" rpy="0 0.2 0"/><axis xyz="0 1 0"/>
    <limit lower="-1.5" upper="1.5" effort="20" velocity="2"/><dynamics damping="0.1" friction="0.02"/>
  </joint>
  <joint name="roll" type="continuous">
    <parent link="épaule"/><child link="palm"/><origin xyz="0 0 0.32"/><axis xyz="0 0 1"/>
  </joint>
  <joint name="thumb" type="prismatic">
    <parent link="palm"/><child link="thumb"/><origin xyz="0.02 0 0.06"/><limit lower="0" upper="0.03" effort="5"/>
  </joint>
  <joint name="finger" type="prismatic">
    <parent link="palm"/><child link="finger"/><origin xyz="-0.02 0 0.06"/><limit lower="-0.03" upper="0" effort="5"/>
    <mimic joint="thumb" multiplier="-1" offset="0"/>
  </joint>
  <joint name="tool" type="fixed"><parent link="palm"/><child link="tool"/><origin quat_xyzw="0 0 0 1"/></joint>
</robot>
