# Values for Dask Gateway's own Helm chart. See docs/gateway.md.
gateway:
  image:  # Built from the Dockerfile in this folder. The controller and the users' images stay as they are.
    name: registry.example.com/dask-gateway-server-hpa
    tag: "2026.3.0"
