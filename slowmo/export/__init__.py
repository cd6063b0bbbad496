"""`motion`: writing out the flow, occlusion, depth and camera path of a clip."""
