# docker-compose.yml extends one of these. Without STREAM_DETECTOR_TO there is nobody to tell, so notify stays off.
services:
  notify:
    profiles: [notify]
  notify-on:
    profiles: []
