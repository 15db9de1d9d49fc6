FROM python:3.11-slim

# LightGBM's wheel links against OpenMP.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*

RUN python -m venv /opt/bandgate
ENV PATH=/opt/bandgate/bin:$PATH PIP_NO_CACHE_DIR=1

# PyTorch's own index has the CPU build, which is several GB smaller than the default one.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY requirements.lock /src/
RUN pip install --constraint /src/requirements.lock --no-deps \
    ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch

COPY . /src
RUN pip install --constraint /src/requirements.lock '/src[dask,postgres]'

RUN useradd --create-home --uid 1000 bandgate
USER bandgate
WORKDIR /home/bandgate
ENTRYPOINT ["bandgate"]
CMD ["--help"]
