# NVIDIA workers, one for each GPU:
#   docker compose -f docker-compose.yml -f docker-compose.gpu.yml [--profile 2-gpus] up

x-cuda: &cuda
  context: .
  args: { BASE: "python:3.11", TORCH_INDEX: "${TORCH_INDEX:-https://pypi.org/simple}" }

x-further-worker: &further-worker
  extends: { file: docker-compose.yml, service: worker }
  build: *cuda

services:
  worker:
    build: *cuda
    deploy: { resources: { reservations: { devices: [{ driver: nvidia, device_ids: ["0"], capabilities: [gpu] }] } } }

  worker-1:
    <<: *further-worker
    profiles: [2-gpus, 4-gpus]
    deploy: { resources: { reservations: { devices: [{ driver: nvidia, device_ids: ["1"], capabilities: [gpu] }] } } }

  worker-2:
    <<: *further-worker
    profiles: [4-gpus]
    deploy: { resources: { reservations: { devices: [{ driver: nvidia, device_ids: ["2"], capabilities: [gpu] }] } } }

  worker-3:
    <<: *further-worker
    profiles: [4-gpus]
    deploy: { resources: { reservations: { devices: [{ driver: nvidia, device_ids: ["3"], capabilities: [gpu] }] } } }
