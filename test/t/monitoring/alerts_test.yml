# For promtool test rules. Each test lists all that fire, so a rule that fires where it should not fails too.
rule_files: [../../../monitoring/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy shop, with one doubt after another
    interval: 1m
    input_series:
      - &scraped {series: 'up{job="saga-worker",instance="a"}', values: 1x200}
      - &connected {series: 'saga_worker_database_up{job="saga-worker",instance="a",database="d"}', values: 1x200}
      - &monitored {series: 'saga_monitor_up{job="saga-worker",instance="a",database="d",view="saga_health"}', values: 1x200}
      - {series: 'saga_health_ok{job="saga-worker",instance="a",database="d",check="sweep"}', values: 1x200}
      - {series: 'saga_health_ok{job="saga-worker",instance="a",database="d",check="cases"}', values: 1x200}
      - {series: 'saga_money_at_risk_oldest_seconds{job="saga-worker",instance="a",database="d",currency="EUR",situation="in_doubt"}', values: 40x200}
      - {series: 'saga_worker_provider_up{job="saga-worker",instance="a",queue="q"}', values: 1x200}
      - {series: 'saga_worker_action_failing{job="saga-worker",instance="a",queue="q",action="capture"}', values: 0x200}
      - {series: 'saga_worker_reports_held{job="saga-worker",instance="a",database="d"}', values: 0x200}
      - {series: 'saga_worker_webhooks_unapplied{job="saga-worker",instance="a",queue="q"}', values: 0x200}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, severity, database, check, currency, queue, instance) (ALERTS{alertstate="firing"})', eval_time: 2h}

  - name: the only worker stops
    interval: 1m
    input_series:
      - {series: 'up{job="saga-worker",instance="a"}', values: 1x9 0x20}
      - {series: 'saga_worker_database_up{job="saga-worker",instance="a",database="d"}', values: 1x9 stale}
      - {series: 'saga_monitor_up{job="saga-worker",instance="a",database="d",view="saga_health"}', values: 1x9 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m}
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="SagaNoWorker",severity="critical"}', value: 1}
          - {labels: '{alertname="SagaWorkerDown",severity="warning",instance="a"}', value: 1}

  - name: one of two workers loses the database
    interval: 1m
    input_series:
      - *scraped
      - *connected
      - *monitored
      - {series: 'saga_worker_database_up{job="saga-worker",instance="b",database="d"}', values: 0x30}
      - {series: 'saga_monitor_up{job="saga-worker",instance="b",database="d",view="saga_health"}', values: 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m}

  - name: one of two shards is down
    interval: 1m
    input_series:
      - *scraped
      - *connected
      - *monitored
      - {series: 'saga_worker_database_up{job="saga-worker",instance="a",database="e"}', values: 1x9 0x20}
      - {series: 'saga_monitor_up{job="saga-worker",instance="a",database="e",view="saga_health"}', values: 1x9 0x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="SagaDatabaseUnreachable",severity="critical",database="e"}', value: 1}
          - {labels: '{alertname="SagaMonitorFailing",severity="critical",database="e"}', value: 1}

  - name: one shop of two loses its only worker
    interval: 1m
    input_series:
      - *scraped
      - {series: 'up{job="saga-worker-outlet",instance="b"}', values: 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="SagaNoWorker",severity="critical"}', value: 1}
          - {labels: '{alertname="SagaWorkerDown",severity="warning",instance="b"}', value: 1}

  - name: the job has another name
    interval: 1m
    input_series:
      - {series: 'up{job="workers",instance="a"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="SagaNoWorker",severity="critical"}', value: 1}

  - name: no worker has a monitor
    interval: 1m
    input_series:
      - *scraped
      - {series: 'saga_worker_database_up{job="saga-worker",instance="a",database="d"}', values: 1x200}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="SagaNotMonitored",severity="critical",database="d"}', value: 1}

  - name: every other read fails
    interval: 1m
    input_series:
      - *scraped
      - *connected
      - *monitored
      - {series: 'saga_monitor_up{job="saga-worker",instance="a",database="d",view="saga_backlog"}', values: 1 0 1 0 1 0 1 0 1 0 1}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="SagaMonitorFailing",severity="critical",database="d"}', value: 1}

  - name: one read fails
    interval: 1m
    input_series:
      - *scraped
      - *connected
      - *monitored
      - {series: 'saga_monitor_up{job="saga-worker",instance="a",database="d",view="saga_backlog"}', values: 1x9 0 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 13m}

  - name: checks fail, as two workers see, and one is of a later release
    interval: 1m
    input_series:
      - *scraped
      - *connected
      - *monitored
      - {series: 'saga_health_ok{job="saga-worker",instance="a",database="d",check="sweep"}', values: 0x19 1x20}
      - {series: 'saga_health_ok{job="saga-worker",instance="b",database="d",check="sweep"}', values: 0x19 1x20}
      - {series: 'saga_health_ok{job="saga-worker",instance="a",database="d",check="new"}', values: 0x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m}
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="SagaHealthCritical",severity="critical",database="d",check="sweep"}', value: 1}
      - expr: *firing
        eval_time: 21m
        exp_samples:
          - {labels: '{alertname="SagaHealthWarning",severity="warning",database="d",check="new"}', value: 1}

  - name: money waits
    interval: 1m
    input_series:
      - *scraped
      - *connected
      - *monitored
      - {series: 'saga_money_at_risk_oldest_seconds{job="saga-worker",instance="a",database="d",currency="EUR",situation="in_doubt"}', values: 0+60x60}
      - {series: 'saga_money_at_risk_oldest_seconds{job="saga-worker",instance="a",database="d",currency="KRW",situation="in_review"}', values: 84600+60x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SagaMoneyInDoubt",severity="critical",database="d",currency="EUR"}', value: 1}
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="SagaMoneyInDoubt",severity="critical",database="d",currency="EUR"}', value: 1}
          - {labels: '{alertname="SagaMoneyInReview",severity="warning",database="d",currency="KRW"}', value: 1}
    alert_rule_test:
      - alertname: SagaMoneyInDoubt
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: saga-worker, database: d, currency: EUR, severity: critical}
            exp_annotations:
              summary: An order in currency EUR has been in doubt for 20m 0s.
              description: A provider has not told whether it acted. saga_money_at_risk lists the orders.

  - name: providers fail
    interval: 1m
    input_series:
      - *scraped
      - *connected
      - *monitored
      - {series: 'saga_worker_provider_up{job="saga-worker",instance="a",queue="q"}', values: 0x20}
      - {series: 'saga_worker_action_failing{job="saga-worker",instance="a",queue="r",action="capture"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="SagaProviderDown",severity="critical",queue="q"}', value: 1}
          - {labels: '{alertname="SagaActionFailing",severity="critical",queue="r"}', value: 1}

  - name: the database refuses reports
    interval: 1m
    input_series:
      - *scraped
      - *connected
      - *monitored
      - {series: 'saga_worker_reports_held{job="saga-worker",instance="a",database="d"}', values: 2x20}
      - {series: 'saga_worker_webhooks_unapplied{job="saga-worker",instance="a",queue="q"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="SagaReportsHeld",severity="warning",database="d"}', value: 1}
          - {labels: '{alertname="SagaWebhooksUnapplied",severity="warning",queue="q"}', value: 1}

  - name: a webhook is given up, and much later another
    interval: 1m
    input_series:
      - *scraped
      - *connected
      - *monitored
      - {series: 'saga_worker_webhooks_abandoned_total{job="saga-worker",instance="a",queue="q"}', values: _x10 1x100 2x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="SagaWebhooksAbandoned",severity="warning",queue="q"}', value: 1}
      - {expr: *firing, eval_time: 90m}
      - expr: *firing
        eval_time: 115m
        exp_samples:
          - {labels: '{alertname="SagaWebhooksAbandoned",severity="warning",queue="q"}', value: 1}
