# For `promtool test rules`. Series have one value a minute.
rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: an open episode fires with its sensors, whatever the stream is called, and outlasts a rebalance
    interval: 1m
    input_series:
      - series: 'stream_detector_stream_alert{job="j", instance="a", kind="early_warning", topic="t", stream="12\" pump\\}"}'
        values: _ 1 1 stale
      - series: 'stream_detector_stream_alert{job="j", instance="b", kind="early_warning", topic="t", stream="12\" pump\\}"}'
        values: _ _ _ _ 1 1 stale
      - series: 'stream_detector_stream_alert_share{job="j", kind="early_warning", topic="t", stream="12\" pump\\}", sensor="flow"}'
        values: _ 0.25x4 stale
      - series: 'stream_detector_stream_alert_share{job="j", kind="early_warning", topic="t", stream="12\" pump\\}", sensor="heat"}'
        values: _ 0.7x4 stale
    alert_rule_test:
      - {eval_time: 0m, alertname: MachineAlert}
      - eval_time: 1m
        alertname: MachineAlert
        exp_alerts: &warning
          - exp_labels: {job: j, kind: early_warning, topic: t, stream: '12" pump\}', severity: warning, audience: plant}
            exp_annotations:
              summary: early_warning on 12" pump\}
              sensors: heat 70%, flow 25%
              runbook: docs/runbooks.md#machinealert
      - {eval_time: 3m, alertname: MachineAlert, exp_alerts: *warning}
      - {eval_time: 4m, alertname: MachineAlert, exp_alerts: *warning}
      - {eval_time: 8m, alertname: MachineAlert}

  - name: an episode that escalates fires as critical too
    interval: 1m
    input_series:
      - {series: 'stream_detector_stream_alert{job="j", kind="anomaly", topic="t", stream="a"}', values: 1x5}
      - {series: 'stream_detector_stream_critical{job="j", kind="anomaly", topic="t", stream="a"}', values: _ _ 1x3}
    alert_rule_test:
      - eval_time: 3m
        alertname: MachineAlert
        exp_alerts:
          - exp_labels: {job: j, kind: anomaly, topic: t, stream: a, severity: warning, audience: plant}
            exp_annotations: &on_a {summary: anomaly on a, sensors: "", runbook: docs/runbooks.md#machinealert}
          - exp_labels: {job: j, kind: anomaly, topic: t, stream: a, severity: critical, audience: plant}
            exp_annotations: *on_a

  - name: an episode that ended before the scrape fires, and so do those past the cap
    interval: 1m
    input_series:
      - series: stream_detector_stream_alert{job="j", kind="anomaly", topic="payments"}
        values: _ 0 stale
      - series: stream_detector_unlisted_alerts{job="j", kind="anomaly"}
        values: 0 40 0x5
    alert_rule_test:
      - eval_time: 1m
        alertname: MachineAlert
        exp_alerts:
          - exp_labels: {job: j, kind: anomaly, topic: payments, severity: warning, audience: plant}
            exp_annotations: {summary: anomaly on payments, sensors: "", runbook: docs/runbooks.md#machinealert}
      - {eval_time: 0m, alertname: MachineAlertsOverflow}
      - eval_time: 2m
        alertname: MachineAlertsOverflow
        exp_alerts:
          - exp_labels: {job: j, kind: anomaly, severity: critical, audience: plant}
            exp_annotations:
              summary: 40 more streams have anomaly alerts than can be named. The alert topic has them all.
              runbook: docs/runbooks.md#machinealertsoverflow

  - name: one worker goes down, then the other's pod vanishes, while another group and program go on
    interval: 1m
    input_series:
      - {series: 'up{job="j", instance="a"}', values: 1x4 0x20}
      - {series: 'stream_detector_live{job="j", instance="a"}', values: 1x4 stale}
      - {series: 'stream_detector_live{job="j", instance="b"}', values: 1x9 stale}
      - {series: 'stream_detector_live{job="other", instance="c"}', values: 1x25}
      - {series: 'up{job="database", instance="d"}', values: 0x25}
    alert_rule_test:
      - {eval_time: 6m, alertname: StreamDetectorWorkerDown}
      - eval_time: 8m
        alertname: StreamDetectorWorkerDown
        exp_alerts:
          - exp_labels: {job: j, instance: a, severity: warning, audience: service}
            exp_annotations: {summary: a does not answer., runbook: docs/runbooks.md#streamdetectorworkerdown}
      - {eval_time: 9m, alertname: StreamDetectorDown}
      - eval_time: 13m
        alertname: StreamDetectorDown
        exp_alerts:
          - exp_labels: {job: j, severity: critical, audience: service}
            exp_annotations: &down
              summary: No worker answers, so no machine is being watched.
              runbook: docs/runbooks.md#streamdetectordown

  - name: no worker ever started
    interval: 1m
    alert_rule_test:
      - eval_time: 3m
        alertname: StreamDetectorDown
        exp_alerts: [{exp_labels: {severity: critical, audience: service}, exp_annotations: *down}]

  - name: a slow start is quiet, a stall and a long wait for Kafka are not
    interval: 1m
    input_series:
      - {series: 'stream_detector_live{job="j", instance="a"}', values: 1x9 0x9 1x9}
      - {series: 'stream_detector_ready{job="j", instance="a"}', values: 0x2 1x6 0x19}
    alert_rule_test:
      - {eval_time: 2m, alertname: StreamDetectorNotReady}
      - {eval_time: 9m, alertname: StreamDetectorStalled}
      - eval_time: 12m
        alertname: StreamDetectorStalled
        exp_alerts:
          - exp_labels: {job: j, instance: a, severity: critical, audience: service}
            exp_annotations: {summary: a has stopped polling Kafka., runbook: docs/runbooks.md#streamdetectorstalled}
      - {eval_time: 19m, alertname: StreamDetectorNotReady}
      - eval_time: 26m
        alertname: StreamDetectorNotReady
        exp_alerts:
          - exp_labels: {job: j, instance: a, severity: critical, audience: service}
            exp_annotations: {summary: a is running but not scoring., runbook: docs/runbooks.md#streamdetectornotready}

  - name: lag that grows fires, a backlog that drains or a second's worth on a busy topic does not
    interval: 1m
    input_series:
      - {series: 'stream_detector_consumer_lag_messages{job="grows", partition="0"}', values: 0+1000x30}
      - {series: 'stream_detector_rows_total{job="grows"}', values: 0+600x30}
      - {series: 'stream_detector_consumer_lag_messages{job="drains", partition="0"}', values: 900000-1000x30}
      - {series: 'stream_detector_rows_total{job="drains"}', values: 0+2000x30}
      - {series: 'stream_detector_consumer_lag_messages{job="busy", partition="0"}', values: 50000+100x30}
      - {series: 'stream_detector_rows_total{job="busy"}', values: 0+3000000x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: StreamDetectorLagGrowing}
      - eval_time: 20m
        alertname: StreamDetectorLagGrowing
        exp_alerts:
          - exp_labels: {job: grows, severity: warning, audience: service}
            exp_annotations:
              summary: 20k messages are waiting, and the number is growing.
              runbook: docs/runbooks.md#streamdetectorlaggrowing

  - name: one dead letter, and one refused model
    interval: 1m
    input_series:
      - {series: 'stream_detector_dead_letters_total{job="j", reason="not_json"}', values: 0x4 1x60}
      - {series: 'stream_detector_model_loads_total{job="j", outcome="refused"}', values: 0x4 1x60}
      - {series: 'stream_detector_model_loads_total{job="j", outcome="loaded"}', values: 1+1x65}
    alert_rule_test:
      - {eval_time: 4m, alertname: StreamDetectorDeadLetters}
      - eval_time: 5m
        alertname: StreamDetectorDeadLetters
        exp_alerts:
          - exp_labels: {job: j, reason: not_json, severity: warning, audience: service}
            exp_annotations:
              summary: "Messages cannot be scored: not_json."
              runbook: docs/runbooks.md#streamdetectordeadletters
      - {eval_time: 25m, alertname: StreamDetectorDeadLetters}
      - {eval_time: 4m, alertname: StreamDetectorModelRefused}
      - eval_time: 5m
        alertname: StreamDetectorModelRefused
        exp_alerts:
          - exp_labels: {job: j, severity: warning, audience: service}
            exp_annotations:
              summary: A new model file was refused. The old model is still in use.
              runbook: docs/runbooks.md#streamdetectormodelrefused

  - name: dead letters in a backlog that was read before the first scrape
    interval: 1m
    input_series:
      - {series: 'stream_detector_dead_letters_total{job="j", reason="no_time"}', values: 7x20}
      - {series: 'process_start_time_seconds{job="j"}', values: 0x20}
    alert_rule_test:
      - eval_time: 1m
        alertname: StreamDetectorDeadLetters
        exp_alerts:
          - exp_labels: {job: j, reason: no_time, severity: warning, audience: service}
            exp_annotations:
              summary: "Messages cannot be scored: no_time."
              runbook: docs/runbooks.md#streamdetectordeadletters
      - {eval_time: 16m, alertname: StreamDetectorDeadLetters}

  - name: streams that are short-lived, split or evicted
    interval: 1m
    input_series:
      - {series: 'stream_detector_short_lived_streams_total{job="keys"}', values: 0x9 500x20}
      - {series: 'stream_detector_short_lived_streams_total{job="sound"}', values: 0x9 2x20}
      - {series: 'stream_detector_split_streams_total{job="split"}', values: 0x9 3x20}
      - {series: 'stream_detector_evicted_streams_total{job="full"}', values: 0x9 3x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: StreamDetectorStreamsUnscored}
      - eval_time: 16m
        alertname: StreamDetectorStreamsUnscored
        exp_alerts:
          - exp_labels: {job: keys, severity: warning, audience: service}
            exp_annotations: &unscored
              summary: Streams are split over partitions, were evicted, or have keys that never repeat.
              runbook: docs/runbooks.md#streamdetectorstreamsunscored
          - {exp_labels: {job: split, severity: warning, audience: service}, exp_annotations: *unscored}
          - {exp_labels: {job: full, severity: warning, audience: service}, exp_annotations: *unscored}

  - name: two models in a group fire, and a rolling change does not
    interval: 1m
    input_series:
      - {series: 'stream_detector_group_models{job="mixed"}', values: 2x20}
      - {series: 'stream_detector_group_models{job="rolling"}', values: 1x7 2x5 1x8}
    alert_rule_test:
      - {eval_time: 9m, alertname: StreamDetectorMixedModels}
      - eval_time: 12m
        alertname: StreamDetectorMixedModels
        exp_alerts:
          - exp_labels: {job: mixed, severity: critical, audience: service}
            exp_annotations:
              summary: 2 models share one consumer group, so each scores only a part of the machines.
              runbook: docs/runbooks.md#streamdetectormixedmodels

  - name: a receiver that goes on failing fires, as does a notify that is gone or cut off, and one failure does not
    interval: 1m
    input_series:
      - {series: 'stream_detector_notify_ready{job="refused"}', values: 1x20}
      - {series: 'stream_detector_notify_failing_seconds{job="refused", receiver="1"}', values: 0+60x20}
      - {series: 'stream_detector_notify_ready{job="gone"}', values: 1 stale}
      - {series: 'stream_detector_notify_ready{job="cut off"}', values: 1 0x19}
      - {series: 'stream_detector_notify_ready{job="sound"}', values: 1x20}
      - {series: 'stream_detector_notify_failing_seconds{job="sound", receiver="1"}', values: 0x6 30 90 0x12}
    alert_rule_test:
      - {eval_time: 4m, alertname: StreamDetectorNotifyFailing}
      - eval_time: 8m
        alertname: StreamDetectorNotifyFailing
        exp_alerts:
          - exp_labels: {job: refused, severity: critical, audience: service}
            exp_annotations: &untold
              summary: Notifications are not reaching people.
              runbook: docs/runbooks.md#streamdetectornotifyfailing
          - {exp_labels: {job: gone, severity: critical, audience: service}, exp_annotations: *untold}
          - {exp_labels: {job: cut off, severity: critical, audience: service}, exp_annotations: *untold}

  - name: a cold start before the first scrape fires, and so does input deleted later
    interval: 1m
    input_series:
      - {series: 'stream_detector_restores_total{job="cold", outcome="cold"}', values: 1x70}
      - {series: 'process_start_time_seconds{job="cold"}', values: 0x70}
      - {series: 'process_start_time_seconds{job="sound"}', values: 0x70}
      - {series: 'stream_detector_restores_total{job="sound", outcome="cold"}', values: 0x70}
      - {series: 'stream_detector_restores_total{job="sound", outcome="restored"}', values: 1+1x70}
      - {series: 'stream_detector_skipped_offsets_total{job="overtaken"}', values: 0x49 500x20}
    alert_rule_test:
      - eval_time: 1m
        alertname: StreamDetectorStateLost
        exp_alerts:
          - exp_labels: {job: cold, severity: warning, audience: service}
            exp_annotations: &lost
              summary: A checkpoint or unread input was deleted, so alerts may have been missed.
              runbook: docs/runbooks.md#streamdetectorstatelost
      - {eval_time: 40m, alertname: StreamDetectorStateLost}
      - eval_time: 51m
        alertname: StreamDetectorStateLost
        exp_alerts: [{exp_labels: {job: overtaken, severity: warning, audience: service}, exp_annotations: *lost}]

  - name: alerts far over the budget fire, the same number within it and silence do not
    interval: 1m
    input_series:
      - {series: 'stream_detector_alerts_total{job="over", kind="anomaly", state="firing"}', values: 0+1x400}
      - {series: 'stream_detector_alert_budget_total{job="over"}', values: 0+0.01x400}
      - {series: 'stream_detector_alerts_total{job="large", kind="anomaly", state="firing"}', values: 0+1x400}
      - {series: 'stream_detector_alerts_total{job="large", kind="silent", state="firing"}', values: 0+90x400}
      - {series: 'stream_detector_alert_budget_total{job="large"}', values: 0+0.5x400}
    alert_rule_test:
      - {eval_time: 20m, alertname: StreamDetectorOverBudget}
      - eval_time: 400m
        alertname: StreamDetectorOverBudget
        exp_alerts:
          - exp_labels: {job: over, severity: warning, audience: model}
            exp_annotations:
              summary: 360 alerts in 6 hours is far more than the model's budget.
              runbook: docs/runbooks.md#streamdetectoroverbudget

  - name: a sensor that is often outside its range has drifted, one that seldom is has not
    interval: 1m
    input_series:
      - {series: 'stream_detector_sensor_samples_total{job="j", sensor="heat", range="above"}', values: 0+4x90}
      - {series: 'stream_detector_sensor_samples_total{job="j", sensor="heat", range="within"}', values: 0+6x90}
      - {series: 'stream_detector_sensor_samples_total{job="j", sensor="flow", range="below"}', values: 0+1x90}
      - {series: 'stream_detector_sensor_samples_total{job="j", sensor="flow", range="within"}', values: 0+9x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: StreamDetectorDrift}
      - eval_time: 80m
        alertname: StreamDetectorDrift
        exp_alerts:
          - exp_labels: {job: j, sensor: heat, severity: info, audience: model}
            exp_annotations:
              summary: heat is outside its training range 40% of the time.
              runbook: docs/runbooks.md#streamdetectordrift
