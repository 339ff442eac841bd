"""The aggregated APIs, the health routes and /metrics. Everything here reads the store only."""
