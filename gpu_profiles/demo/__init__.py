"""A real hub on a real control plane, with stand-ins for the nodes. The tests use it too."""
