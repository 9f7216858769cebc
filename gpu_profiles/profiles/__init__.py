"""Profiles from node groups, the pod that a profile makes, and what an accelerator pod needs added."""
