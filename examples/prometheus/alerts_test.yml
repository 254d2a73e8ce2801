# promtool test rules alerts_test.yml
rule_files:
  - alerts.yml
evaluation_interval: 5m

tests:
  - interval: 6h
    input_series:
      - series: heaplens_heap_bytes{instance="leak"}
        values: 100000000+10000000x20
      - series: heaplens_heap_bytes{instance="cache"}
        values: 0+100000000x4 400000000+0x15
      - series: heaplens_heap_bytes{instance="load"}
        values: 0 3e8 9e8 3e8 1e8 3e8 9e8 3e8 1e8 3e8 9e8 3e8 1e8 3e8 9e8 3e8 1e8 3e8 9e8 3e8 1e8
    alert_rule_test:
      - { alertname: HeapKeepsGrowing, eval_time: 2d }
      - alertname: HeapKeepsGrowing
        eval_time: 4d
        exp_alerts:
          - exp_labels: { instance: leak, severity: warning }
            exp_annotations:
              summary: The heap of leak keeps growing from day to day.

  - interval: 5m
    input_series:
      - series: heaplens_cgroup_working_set_bytes{instance="leak"}
        values: 700+10x24
      - series: heaplens_cgroup_working_set_bytes{instance="full"}
        values: 900+0x24
      - series: heaplens_cgroup_limit_bytes{instance="leak"}
        values: 1000+0x24
      - series: heaplens_cgroup_limit_bytes{instance="full"}
        values: 1000+0x24
    alert_rule_test:
      - alertname: MemoryLimitIsNear
        eval_time: 90m
        exp_alerts:
          - exp_labels: { instance: leak, severity: critical }
            exp_annotations:
              summary: At this rate leak reaches its memory limit within four hours.
