# make tarball && docker build -f deploy/Dockerfile -t specinf dist
#
# The image holds specinf alone. The Helm chart copies it into the pod; an image of your own can
# take it with: COPY --from=specinf /opt/specinf /opt/specinf
FROM debian:12-slim
ADD specinf-*-linux-*.tar.gz /opt/
ENV PATH=/opt/specinf/bin:$PATH
USER 1000:1000
ENTRYPOINT ["specinf"]
