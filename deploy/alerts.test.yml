# promtool test rules deploy/alerts.test.yml
# In each series the first ten minutes are healthy, and the rest is the fault.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: each coordinator alert is quiet in health, and fires on its fault
    interval: 1m
    input_series:
      - { series: 'flakelease_is_leader{job="flakelease",instance="n1"}', values: 1x10 0x20 }
      - { series: 'flakelease_is_leader{job="flakelease",instance="n2"}', values: 0x31 }
      - { series: 'up{job="flakelease",instance="n3"}', values: 1x10 0x20 }
      - { series: 'up{job="other",instance="x"}', values: 0x31 }
      - { series: 'flakelease_member_up{member="n3"}', values: 1x10 0x20 }
      - { series: flakelease_max_skew_seconds, values: 5x31 }
      - { series: 'flakelease_clock_offset_seconds{member="n2"}', values: 2x10 -3x20 }
      - { series: 'flakelease_refusals_total{code="clock_skew"}', values: 0x10 1+1x20 }
      - { series: 'flakelease_refusals_total{code="pool_exhausted"}', values: 0x10 1+1x20 }
      - { series: 'flakelease_refusals_total{code="lease_closed"}', values: 0+1x31 }
      - { series: 'flakelease_pool_workers{pool="p",state="leased"}', values: 50x10 90x20 }
      - { series: 'flakelease_pool_workers{pool="p",state="lapsed"}', values: 45x10 5x20 }
      - { series: 'flakelease_pool_workers{pool="p",state="free"}', values: 5x31 }
      - { series: 'flakelease_pool_workers{pool="p",state="reserved"}', values: 900x31 }
      - { series: 'flakelease_pool_end_timestamp_seconds{pool="p"}', values: 31536900x31 }
      - { series: 'flakelease_fsync_seconds_bucket{le="0.01"}', values: 0+9x10 90x20 }
      - { series: 'flakelease_fsync_seconds_bucket{le="1"}', values: 0+9x31 }
      - { series: 'flakelease_fsync_seconds_bucket{le="+Inf"}', values: 0+9x31 }
      - { series: 'flakelease_commit_seconds_bucket{le="0.01"}', values: 0+9x10 90x20 }
      - { series: 'flakelease_commit_seconds_bucket{le="3"}', values: 0+9x31 }
      - { series: 'flakelease_commit_seconds_bucket{le="+Inf"}', values: 0+9x31 }
      - { series: flakelease_leader_changes_total, values: 1x5 2x4 3+1x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 10m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="FlakeleaseNoLeader"}', value: 1 }
          - { labels: '{alertname="FlakeleaseNodeDown"}', value: 1 }
          - { labels: '{alertname="FlakeleaseMemberUnreachable"}', value: 1 }
          - { labels: '{alertname="FlakeleaseClockOffset"}', value: 1 }
          - { labels: '{alertname="FlakeleaseAgentClockSkew"}', value: 1 }
          - { labels: '{alertname="FlakeleasePoolNearlyFull"}', value: 1 }
          - { labels: '{alertname="FlakeleasePoolExhausted"}', value: 1 }
          - { labels: '{alertname="FlakeleaseLayoutEnding"}', value: 1 }
          - { labels: '{alertname="FlakeleaseSlowDisk"}', value: 1 }
          - { labels: '{alertname="FlakeleaseSlowCommits"}', value: 1 }
          - { labels: '{alertname="FlakeleaseLeaderFlapping"}', value: 1 }

  - name: an agent's alerts follow it from a missed renewal to a halt
    interval: 1m
    input_series:
      - { series: 'flakelease_agent_ready{instance="a",pool="p"}', values: 1x11 0x9 }
      - series: flakelease_agent_lease_time_left_seconds{instance="a",pool="p"}
        values: 30 20 25 30 19 25 30 20 25 30 20 9 0x9
      - series: flakelease_agent_halts_total{instance="a",pool="p",cause="lease_expired"}
        values: 0x11 1x9
      - { series: 'flakelease_sidecar_requests_total{outcome="halted"}', values: 0x11 5+5x9 }
      - { series: 'flakelease_sidecar_requests_total{outcome="invalid"}', values: 0+5x21 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 10m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="FlakeleaseLeaseRunningOut"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples:
          - { labels: '{alertname="FlakeleaseAgentHalted"}', value: 1 }
          - { labels: '{alertname="FlakeleaseAgentWasHalted"}', value: 1 }
          - { labels: '{alertname="FlakeleaseSidecarRefusing"}', value: 1 }
    alert_rule_test:
      - alertname: FlakeleaseAgentHalted
        eval_time: 14m
        exp_alerts:
          - exp_labels: { instance: a, pool: p, severity: critical }
            exp_annotations: { summary: a cannot mint IDs of pool p. }
