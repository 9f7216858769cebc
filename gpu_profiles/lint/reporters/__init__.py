"""One module for each output format of the linter. Each has `render(result)`."""
