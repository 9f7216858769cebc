"""Change YAML files at known places, so that every other byte stays as it was."""
