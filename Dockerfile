# torch.compile needs a C compiler, which python:3.11 has.
ARG BASE=python:3.11-slim
FROM $BASE

# The CPU build is small. For NVIDIA GPUs, pass --build-arg TORCH_INDEX=https://pypi.org/simple.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu

WORKDIR /src
COPY constraints.txt ./
RUN pip install --no-cache-dir --constraint constraints.txt --no-deps --index-url "$TORCH_INDEX" torch

COPY pyproject.toml README.md LICENSE ./
COPY model_core model_core
COPY workers workers
COPY api api
COPY charloom charloom
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --create-home --uid 1000 charloom \
    && install -d -o charloom -m 700 /data

USER 1000
WORKDIR /data
ENV CHARLOOM_HOME=/data
EXPOSE 8000
CMD ["charloom", "up", "--host", "0.0.0.0"]
