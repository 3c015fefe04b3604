<mujoco>
  <compiler angle="radian" boundmass="0.001" boundinertia="1e-8" balanceinertia="true" settotalmass="4"/>
  <worldbody>
    <body name="handle" mocap="true" pos="0 1 1"><geom size="0.02" contype="0" conaffinity="0"/><site name="grip"/></body>
    <body name="load" pos="0 1 1">
      <joint type="free"/>
      <geom type="sphere" size="0.05"/>
      <geom type="ellipsoid" size="0.05 0.06 0.07" contype="0" conaffinity="0" rgba="0 1 0 1"/>
      <site name="hook"/>
    </body>
    <body name="crank" pos="0 0 1">
      <joint name="crank" axis="0 1 0" springdamper="0.2 1" actuatorfrcrange="-5 5"/>
      <geom type="capsule" size="0.01" fromto="0 0 0 0 0 0.2"/>
      <body name="rod" pos="0 0 0.2">
        <joint name="wrist" axis="0 1 0" pos="0 0 0" limited="true" range="-2 2"/>
        <inertial pos="0.2 0 0" mass="0.2" diaginertia="0.0001 0.003 0.003"/>
        <body name="tag" pos="0.4 0 0"><geom type="box" size="0.01 0.01 0.01"/></body>
      </body>
    </body>
    <body name="a" pos="1 0 1"><joint name="a" type="slide" axis="1 0 0" range="0 0.04"/><geom size="0.02"/></body>
    <body name="b" pos="0.9 0 1">
      <joint name="b" type="slide" axis="-1 0 0"/><joint name="twist"/><geom size="0.02"/>
    </body>
  </worldbody>
  <tendon><fixed name="span"><joint joint="a" coef="0.5"/><joint joint="b" coef="0.5"/></fixed></tendon>
  <equality>
    <connect body1="rod" anchor="0.4 0 0"/>
    <weld site1="hook" site2="grip" torquescale="1"/>
    <weld body1="a" body2="b" relpose="0 0 0 0 0 0 0" active="false"/>
    <joint name="mirror" joint1="b" joint2="a" polycoef="0 1 0 0 0"/>
  </equality>
  <actuator>
    <general name="squeeze" tendon="span" gainprm="10 0 0" biastype="affine" biasprm="0 -100 -10" ctrlrange="0 1"/>
    <motor joint="crank" gear="2" ctrllimited="true" ctrlrange="-1 1"/>
  </actuator>
  <sensor><jointpos joint="crank"/></sensor>
</mujoco>
