"""Node groups from the files of the tools that make or run them. One module for each tool."""
