self-hosted-runner:
  labels: [bytelab]
