<robot name="puck">
  <mujoco><compiler meshdir="meshes"/></mujoco>
  <link name="puck">
    <inertial><mass value="1"/><inertia ixx="0.01" iyy="0.01" izz="0.02"/></inertial>
    <visual><geometry><sphere radius="0.1"/></geometry><material name="own"><color rgba="0 0 1 1"/></material></visual>
    <collision><geometry><mesh filename="wedge.obj"/></geometry></collision>
  </link>
  <link name="bob"><inertial><origin xyz="0 0 -0.2"/><mass value="0.1"/></inertial></link>
  <link name="ball"><collision><geometry><sphere radius="0.05"/></geometry></collision></link>
  <joint name="glide" type="planar"><parent link="world"/><child link="puck"/><axis xyz="0 0 1"/></joint>
  <joint name="swing" type="spherical">
    <parent link="puck"/><child link="bob"/><origin xyz="0 0.3 0.5"/><limit effort="1"/><dynamics damping="0.01"/>
  </joint>
  <joint name="loose" type="floating"><parent link="world"/><child link="ball"/><origin xyz="0.1 0.1 0.4"/></joint>
  <transmission name="unused"><type>none</type></transmission>
</robot>
