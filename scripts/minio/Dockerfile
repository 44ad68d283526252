# MinIO's own images need a login, so this one has conda-forge's build, which "make test" uses too.
FROM mambaorg/micromamba:2.3.2
COPY pins.txt /tmp/pins.txt
RUN micromamba install --yes --name base --override-channels --channel conda-forge --file /tmp/pins.txt && micromamba clean --all --yes
# A health check does not go through the image's entrypoint, which would set this.
ENV PATH=/opt/conda/bin:$PATH
