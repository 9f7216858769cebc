"""Rules, findings, fixes and reporters."""
