"""The part of the rig that runs inside a guest."""
