"""The nodes of a running cluster, alone or beside the groups that were declared."""
