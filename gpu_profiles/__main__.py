from gpu_profiles.cli import run

run()
