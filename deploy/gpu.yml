# Decodes on an NVIDIA GPU: docker compose -f docker-compose.yml -f deploy/gpu.yml up

services:
  decoder:
    build:
      args:
        TORCH_INDEX: https://pypi.org/simple
    # A card or a driver that fails the check is named in the log, and the CPU decodes.
    command: decode --device=auto
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
