<?xml version="1.0" encoding="UTF-8"?>
<mujoco model="rover">
  <compiler angle="degree" eulerseq="zyx" meshdir="meshes" autolimits="true" inertiagrouprange="0 4"/>
  <option timestep="0.002" gravity="0 0 -9.81" fricmix="max">
    <flag filterparent="enable" contact="enable"/>
  </option>
  <default>
    <joint damping="0.1" armature="0.01"/>
    <geom friction="0.8 0.01 0.001" density="800" condim="3"/>
    <default class="wheel">
      <geom type="cylinder" size="0.08 0.02" zaxis="0 1 0" priority="1" friction="1.2"/>
      <joint axis="0 1 0" frictionloss="0.01"/>
      <velocity kv="2" ctrlrange="-10 10"/>
    </default>
  </default>
  <asset>
    <material name="rouge" rgba="0.8 0.1 0.1 1"/>
    <mesh name="wedge" file="wedge.obj" scale="0.5 0.5 0.5" inertia="exact"/>
    <mesh name="tip" vertex="0 0 0  0.1 0 0  0 0.1 0  0 0 0.1" face="0 2 1  0 1 3  0 3 2  1 2 3" refpos="0 0 0.01"/>
  </asset>
  <worldbody>
    <geom name="floor" type="plane" size="5 5 0.1"/>
    <geom name="ramp" type="mesh" mesh="wedge" pos="1 0 0"/>
    <body name="châssis" pos="0 0 0.08" gravcomp="0.1">
      <freejoint name="root"/>
      <geom name="deck" type="box" size="0.2 0.1 0.02" material="rouge" mass="2"/>
      <site name="imu" pos="0 0 0.02" euler="0 0 90"/>
      <include file="parts/wheels.xml"/>
      <frame pos="0.1 0 0.02" axisangle="0 0 1 30">
        <body name="mast" quat="1 0 0 0">
          <inertial pos="0 0 0.1" mass="0.3" fullinertia="0.002 0.002 0.001 0 0.0001 0"/>
          <joint name="tilt" axis="0 1 0" range="-45 45" stiffness="2" springref="5" ref="2"/>
          <geom name="pole" type="capsule" fromto="0 0 0.02  0 0 0.2" size="0.01"/>
          <body name="head" pos="0 0 0.25" xyaxes="0 1 0 -1 0 0">
            <joint name="neck" type="ball" range="0 30"/>
            <geom name="nose" type="mesh" mesh="tip" contype="2" conaffinity="3" group="1"/>
          </body>
        </body>
      </frame>
    </body>
  </worldbody>
  <contact>
    <exclude body1="head" body2="châssis"/>
    <pair geom1="deck" geom2="floor" friction="0.3 0.3" condim="3"/>
  </contact>
  <actuator>
    <velocity name="left" joint="left" class="wheel"/>
    <velocity name="right" joint="right" class="wheel" forcerange="-1 1"/>
    <position joint="tilt" kp="5" dampratio="1" inheritrange="1"/>
    <motor joint="neck" gear="0 0 0.1"/>
  </actuator>
</mujoco>
