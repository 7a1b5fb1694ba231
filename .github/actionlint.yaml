self-hosted-runner:
  labels: [amd-gpu]
