# yaml-language-server: $schema=evalcore.schema.json
# Written by `evalcore demo`, for simulated data. `evalcore init` writes one for your own.

warehouse: duckdb:///warehouse.duckdb  # only ever read; or postgresql+psycopg://me:${PGPASSWORD}@host/db
reporting: sqlite:///evalcore.db       # the results, as plain tables

monitors:
  fraud:
    kind: binary                       # or multiclass, regression
    predictions:
      table: payments                  # or query: SELECT ..., or file: logs/*.parquet
      id: payment_id
      time: scored_at
      score: p_fraud                   # gives ROC AUC, lift and calibration
      predicted: flagged               # gives the confusion matrix; or threshold: 0.3
    labels:                            # the outcomes come later, and are joined on the id
      table: reviews
      id: payment_id
      actual: is_fraud
      time: decided_at                 # of several labels for one id, the latest counts
    label_delay: 4d                    # until then a window is provisional, and restated as labels come
    window: day                        # or hour, week, month, 15m
    timezone: UTC
    segments: [channel, country]       # each value is compared with its own baseline
    features: [device_risk, amount, account_days, browser, channel, country]  # to warn of a broken one, and to say why
    baseline: {start: START, end: END}  # a healthy period; or a table, a file or four counts
    false_alarms_per_year: 2           # one budget over all metrics and segments
    schedule: "15 0 * * *"             # for `evalcore serve` and Airflow
    # limits: {recall: {min: 0.5}}     # a fixed limit, beside the comparison with the baseline
    # notify: [team]

# channels:
#   team: {type: slack, url: "${SLACK_URL}"}  # or pagerduty, teams, alertmanager, webhook, apprise
