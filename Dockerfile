FROM python:3.12-slim AS build
COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY treadle /src/treadle
RUN python -m venv /opt/treadle \
    && /opt/treadle/bin/pip install --no-cache-dir -c /src/constraints.txt "/src[mcp,otel]"

FROM python:3.12-slim
RUN useradd --uid 10001 --create-home treadle
COPY --from=build /opt/treadle /opt/treadle
COPY --chmod=755 docker-entrypoint.sh /usr/local/bin/
ENV PATH=/opt/treadle/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/treadle
EXPOSE 8000
# An empty ProxyHandler, so that an HTTP_PROXY that is meant for the model does not get this request.
HEALTHCHECK --interval=10s --start-period=20s \
    CMD ["python", "-c", "import urllib.request as http; http.build_opener(http.ProxyHandler({})).open('http://127.0.0.1:8000/ready', timeout=3)"]
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["serve", "--host", "0.0.0.0"]
