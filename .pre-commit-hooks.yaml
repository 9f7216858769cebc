- id: gpu-profiles-lint
  name: gpu-profiles lint
  description: Check what the cluster will do with a JupyterHub's profiles.
  entry: gpu-profiles lint
  language: python
  # Other YAML files are refused rather than passed, so name your Helm values with `files:`.
  files: (^|/)nebari-config[^/]*\.ya?ml$
  require_serial: true
