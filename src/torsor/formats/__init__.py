"""Readers of models, meshes and tables. They build scenes through the calls that users have."""
