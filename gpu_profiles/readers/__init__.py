"""Files to the model, each value with its place. One module for each format."""
