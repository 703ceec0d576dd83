# docker-compose.yml extends one of these. With your own model the plant stays off: its rows are not that model's.
services:
  plant:
    profiles: []
  plant-off:
    profiles: [plant]
