# Prometheus alert rules for saga_ext. Name the scrape job saga-worker, or begin its name so, and give each shop its own.
# Several workers may report on one database. Each alert still fires once.
groups:
  - name: saga_ext
    rules:
      - alert: SagaNoWorker
        expr: max by (job) (up{job=~"saga-worker.*"}) == 0 or absent(up{job=~"saga-worker.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus sees no saga-worker.
          description: No other alert about sagas can fire. Check the workers, their metrics_listen, and that the job's name begins with saga-worker.

      - alert: SagaWorkerDown
        expr: up{job=~"saga-worker.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.instance }} does not answer.
          description: Other workers take over its commands once their leases end.

      - alert: SagaDatabaseUnreachable
        expr: max by (job, database) (saga_worker_database_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No worker can use database {{ $labels.database }}.
          description: Its orders wait. The workers' logs have the error.

      - alert: SagaNotMonitored
        expr: max by (job, database) (saga_worker_database_up) unless on (job, database) saga_monitor_up
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker reads the health of database {{ $labels.database }}.
          description: Add [monitor] to the configuration of a worker, or start the one that has it.

      # Also when reads fail only now and then, since each gap starts the wait of the other alerts anew.
      - alert: SagaMonitorFailing
        expr: |
          max by (job, database, view) (avg_over_time(saga_monitor_up[5m])) < 0.8
          and on (job, database, view) saga_monitor_up
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.view }} of database {{ $labels.database }} cannot be read."
          description: The alerts that need it cannot fire. The worker's log has the error.

      - alert: SagaHealthCritical
        expr: |
          min by (job, database, check) (saga_health_ok{check=~"active|sweep|timers|queues|overload|orphans|stock"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Check {{ $labels.check }} fails in database {{ $labels.database }}.
          description: SELECT detail FROM saga_health WHERE NOT ok says what to do.

      - alert: SagaHealthWarning
        expr: |
          min by (job, database, check) (saga_health_ok{check!~"active|sweep|timers|queues|overload|orphans|stock"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Check {{ $labels.check }} fails in database {{ $labels.database }}.
          description: SELECT detail FROM saga_health WHERE NOT ok says what to do.

      - alert: SagaMoneyInDoubt
        expr: max by (job, database, currency) (saga_money_at_risk_oldest_seconds{situation="in_doubt"}) > 15 * 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: An order in currency {{ $labels.currency }} has been in doubt for {{ $value | humanizeDuration }}.
          description: A provider has not told whether it acted. saga_money_at_risk lists the orders.

      - alert: SagaMoneyInReview
        expr: max by (job, database, currency) (saga_money_at_risk_oldest_seconds{situation="in_review"}) > 24 * 3600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: An order in currency {{ $labels.currency }} has been in review for {{ $value | humanizeDuration }}.
          description: A buyer may be waiting for a refund. saga_cases lists what to decide.

      - alert: SagaProviderDown
        expr: min by (job, queue) (saga_worker_provider_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The provider of queue {{ $labels.queue }} is down.
          description: Its commands are held back, while deadlines and holds run on.

      - alert: SagaActionFailing
        expr: max by (job, queue, action) (saga_worker_action_failing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Action {{ $labels.action }} of queue {{ $labels.queue }} keeps failing.
          description: The worker's log has the provider's answers.

      - alert: SagaReportsHeld
        expr: sum by (job, database) (saga_worker_reports_held) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Database {{ $labels.database }} does not take some outcomes.
          description: Look in the worker's log for a lock or a business row that refuses its state.

      - alert: SagaWebhooksUnapplied
        expr: sum by (job, queue) (saga_worker_webhooks_unapplied) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Webhooks of queue {{ $labels.queue }} are not being recorded.
          description: The worker's log names their sagas.

      # The counter begins at 1, which increase() alone would miss.
      - alert: SagaWebhooksAbandoned
        expr: |
          sum by (job, queue) (increase(saga_worker_webhooks_abandoned_total[1h]) > 0
            or (saga_worker_webhooks_abandoned_total unless saga_worker_webhooks_abandoned_total offset 1h))
        labels: {severity: warning}
        annotations:
          summary: A worker has given up webhooks of queue {{ $labels.queue }}.
          description: Unless the provider sends them again, only reconciliation finds what they told.
