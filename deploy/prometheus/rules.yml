# Each alert has an entry of its name in docs/runbooks.md. A `job` is one consumer group with one model.
groups:
  - name: stream-detector-plant
    rules:
      # Any value fires: 0 is an episode that has already ended. The range bridges a rebalance.
      - alert: MachineAlert
        expr: group by (job, kind, topic, stream) (last_over_time(stream_detector_stream_alert[2m]))
        labels: {severity: warning, audience: plant}
        annotations: &machine
          summary: "{{ $labels.kind }} on {{ or $labels.stream $labels.topic }}"
          sensors: >-
            {{ range $i, $share := printf "sort_desc(max by (sensor) (last_over_time(stream_detector_stream_alert_share{job=%q, kind=%q, topic=%q, stream=%q}[2m])))" $labels.job $labels.kind $labels.topic $labels.stream | query }}{{ if $i }}, {{ end }}{{ $share.Labels.sensor }} {{ $share.Value | humanizePercentage }}{{ end }}
          runbook: docs/runbooks.md#machinealert

      # The warning stays beside it: were it to end, people would be told that the machine had recovered.
      - alert: MachineAlert
        expr: group by (job, kind, topic, stream) (last_over_time(stream_detector_stream_critical[2m]))
        labels: {severity: critical, audience: plant}
        annotations: *machine

      - alert: MachineAlertsOverflow
        expr: sum by (job, kind) (max_over_time(stream_detector_unlisted_alerts[2m])) > 0
        labels: {severity: critical, audience: plant}
        annotations:
          summary: "{{ $value }} more streams have {{ $labels.kind }} alerts than can be named. The alert topic has them all."
          runbook: docs/runbooks.md#machinealertsoverflow

  - name: stream-detector-service
    rules:
      - alert: StreamDetectorDown
        expr: |
          (group by (job) (last_over_time(stream_detector_live[1d])) unless group by (job) (stream_detector_live))
          or absent_over_time(stream_detector_live[1d])
        for: 2m
        labels: {severity: critical, audience: service}
        annotations:
          summary: No worker answers, so no machine is being watched.
          runbook: docs/runbooks.md#streamdetectordown

      - alert: StreamDetectorWorkerDown
        expr: up == 0 and on (job, instance) last_over_time(stream_detector_live[1d])
        for: 2m
        labels: {severity: warning, audience: service}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook: docs/runbooks.md#streamdetectorworkerdown

      - alert: StreamDetectorStalled
        expr: stream_detector_live == 0
        for: 1m
        labels: {severity: critical, audience: service}
        annotations:
          summary: "{{ $labels.instance }} has stopped polling Kafka."
          runbook: docs/runbooks.md#streamdetectorstalled

      - alert: StreamDetectorNotReady
        expr: stream_detector_ready == 0 and stream_detector_live == 1
        for: 5m
        labels: {severity: critical, audience: service}
        annotations:
          summary: "{{ $labels.instance }} is running but not scoring."
          runbook: docs/runbooks.md#streamdetectornotready

      # Two workers may report one partition during a rebalance.
      - record: job:stream_detector_consumer_lag_messages:sum
        expr: sum by (job) (max by (job, topic, partition) (stream_detector_consumer_lag_messages))

      - alert: StreamDetectorLagGrowing
        expr: |
          job:stream_detector_consumer_lag_messages:sum > 100 + 60 * sum by (job) (rate(stream_detector_rows_total[5m]))
          and deriv(job:stream_detector_consumer_lag_messages:sum[5m]) > 0
        for: 10m
        labels: {severity: warning, audience: service}
        annotations:
          summary: "{{ $value | humanize }} messages are waiting, and the number is growing."
          runbook: docs/runbooks.md#streamdetectorlaggrowing

      # `increase` misses what a worker counted before its first scrape, so a young worker's whole count is taken.
      - alert: StreamDetectorDeadLetters
        expr: |
          sum by (job, reason) (
            stream_detector_dead_letters_total and on (job, instance, worker) time() - process_start_time_seconds < 900
            or increase(stream_detector_dead_letters_total[15m])
          ) > 0
        labels: {severity: warning, audience: service}
        annotations:
          summary: "Messages cannot be scored: {{ $labels.reason }}."
          runbook: docs/runbooks.md#streamdetectordeadletters

      - alert: StreamDetectorStreamsUnscored
        expr: |
          sum by (job) (stream_detector_split_streams_total) > 0
          or sum by (job) (increase(stream_detector_short_lived_streams_total[1h])) > 100
          or sum by (job) (increase(stream_detector_evicted_streams_total[1h])) > 0
        for: 5m
        labels: {severity: warning, audience: service}
        annotations:
          summary: Streams are split over partitions, were evicted, or have keys that never repeat.
          runbook: docs/runbooks.md#streamdetectorstreamsunscored

      - alert: StreamDetectorStateLost
        expr: |
          group by (job) (
            increase(stream_detector_restores_total{outcome="cold"}[30m]) > 0
            or increase(stream_detector_skipped_offsets_total[30m]) > 0
            or (stream_detector_restores_total{outcome="cold"} > 0 or stream_detector_skipped_offsets_total > 0)
              and on (job, instance, worker) time() - process_start_time_seconds < 1800
          )
        labels: {severity: warning, audience: service}
        annotations:
          summary: A checkpoint or unread input was deleted, so alerts may have been missed.
          runbook: docs/runbooks.md#streamdetectorstatelost

      - alert: StreamDetectorMixedModels
        expr: max by (job) (stream_detector_group_models) > 1
        for: 10m
        labels: {severity: critical, audience: service}
        annotations:
          summary: "{{ $value }} models share one consumer group, so each scores only a part of the machines."
          runbook: docs/runbooks.md#streamdetectormixedmodels

      - alert: StreamDetectorModelRefused
        expr: sum by (job) (increase(stream_detector_model_loads_total{outcome="refused"}[30m])) > 0
        labels: {severity: warning, audience: service}
        annotations:
          summary: A new model file was refused. The old model is still in use.
          runbook: docs/runbooks.md#streamdetectormodelrefused

      # Without this, a broken route to people looks like a quiet plant.
      - alert: StreamDetectorNotifyFailing
        expr: |
          group by (job) (stream_detector_notify_failing_seconds > 0)
          or (
            group by (job) (last_over_time(stream_detector_notify_ready[1d]))
            unless group by (job) (stream_detector_notify_ready == 1)
          )
        for: 5m
        labels: {severity: critical, audience: service}
        annotations:
          summary: Notifications are not reaching people.
          runbook: docs/runbooks.md#streamdetectornotifyfailing

      - alert: StreamDetectorOverBudget
        expr: |
          sum by (job) (increase(stream_detector_alerts_total{kind=~"early_warning|anomaly", state="firing"}[6h]))
          > 10 + 5 * sum by (job) (increase(stream_detector_alert_budget_total[6h]))
        for: 15m
        labels: {severity: warning, audience: model}
        annotations:
          summary: "{{ $value | printf \"%.0f\" }} alerts in 6 hours is far more than the model's budget."
          runbook: docs/runbooks.md#streamdetectoroverbudget

      - alert: StreamDetectorDrift
        expr: |
          sum by (job, sensor) (increase(stream_detector_sensor_samples_total{range!="within"}[6h]))
          / (sum by (job, sensor) (increase(stream_detector_sensor_samples_total[6h])) > 50) > 0.2
        for: 1h
        labels: {severity: info, audience: model}
        annotations:
          summary: "{{ $labels.sensor }} is outside its training range {{ $value | humanizePercentage }} of the time."
          runbook: docs/runbooks.md#streamdetectordrift
