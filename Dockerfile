# One image for every service. It holds the code alone: no weights, recordings or secrets.
FROM python:3.11-slim-bookworm

# The CPU build of torch. deploy/gpu.yml names PyPI, whose build brings CUDA's libraries.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN pip install --index-url "$TORCH_INDEX" torch==2.13.0

COPY . /usr/src/neurojam
RUN pip install "/usr/src/neurojam[datasets,onnx,pretrained]"

# A new volume takes its owner from the folder that it covers.
RUN useradd --uid 1000 --create-home neurojam \
    && install -d -o neurojam -g neurojam /srv/data /srv/datasets /srv/secret /srv/recordings
USER 1000:1000
WORKDIR /srv/recordings
ENTRYPOINT ["neurojam"]
