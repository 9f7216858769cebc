"""Node groups, quantities, and placement: does this pod fit this group, and if not, why."""
