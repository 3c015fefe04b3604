<mujocoinclude>
  <body name="left" pos="0 0.13 0" childclass="wheel"><joint name="left"/><geom/></body>
  <body name="right" pos="0 -0.13 0" childclass="wheel"><joint name="right"/><geom/></body>
</mujocoinclude>
