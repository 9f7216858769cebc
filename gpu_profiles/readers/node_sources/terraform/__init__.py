"""What `terraform show -json` and `tofu show -json` print, for a plan or for a state."""
