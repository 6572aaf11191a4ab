# Serves the bundle that is mounted at /model. See docs/deployment.md.
FROM python:3.11-slim-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends g++ make
WORKDIR /source
COPY . .
ARG EXTRAS=serve
RUN python -m venv /opt/sba \
    && /opt/sba/bin/pip install --no-cache-dir --constraint constraints.txt ".[$EXTRAS]"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --no-create-home sba
COPY --from=build /opt/sba /opt/sba
ENV PATH=/opt/sba/bin:$PATH
USER 10001
EXPOSE 8000
ENTRYPOINT ["sba"]
CMD ["serve", "/model", "--host", "0.0.0.0", "--port", "8000"]
