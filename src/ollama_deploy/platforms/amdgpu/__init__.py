"""What every GPU of the amdgpu driver shares. It is no platform itself."""
