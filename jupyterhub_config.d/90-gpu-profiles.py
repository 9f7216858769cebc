"""Turn gpu-profiles on. Node groups go under `hub.config.GPUSpawner` in the Helm values.

This has to run after the rest of the hub's configuration: it builds on the spawner class and
the profiles that are set by then.
"""

from gpu_profiles import configure

configure(c)
