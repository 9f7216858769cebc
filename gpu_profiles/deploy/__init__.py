"""Config that puts GPU profiles into an existing deployment: plain profiles, or the spawner as a bundle."""
