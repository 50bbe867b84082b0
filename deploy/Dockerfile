# From the top of the checkout: docker build -f deploy/Dockerfile -t cnvscale .
FROM python:3.13-slim
COPY . /source
RUN pip install --no-cache-dir "/source[s3,gcs,http,dashboard]"
RUN useradd --create-home --uid 1000 cnvscale
USER 1000
WORKDIR /home/cnvscale
# Dask's default makes malloc return every buffer to the system at once, which slows the scan.
ENV MALLOC_TRIM_THRESHOLD_=134217728 MALLOC_MMAP_THRESHOLD_=33554432
# The demo compiles the kernels, so that workers on the same kind of processor need not.
RUN cnvscale demo /tmp/demo && rm -r /tmp/demo
CMD ["cnvscale", "--help"]
