# One image for init, the registry, gateways and sidecars. From the repository's root:
#   docker build -f deploy/Dockerfile -t agent-reach .
FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build && npm run build:console && npm prune --omit=dev --ignore-scripts

FROM node:24-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY deploy/healthcheck.mjs ./
RUN chmod +x dist/cli.js && ln -s /app/dist/cli.js /usr/local/bin/agent-reach && install -d -o 1000 -g 1000 -m 700 /mesh
ENV NODE_ENV=production REACH_DIR=/mesh REACH_WAIT=2m
USER 1000:1000
EXPOSE 7701
HEALTHCHECK --interval=10s --timeout=5s --start-period=2m CMD ["node", "/app/healthcheck.mjs"]
ENTRYPOINT ["agent-reach"]
CMD ["sidecar", "--host", "0.0.0.0"]
