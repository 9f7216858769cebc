"""What a machine is: instance types, accelerators, sharing, and what a node offers pods."""
