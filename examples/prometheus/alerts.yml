groups:
  - name: heaplens
    interval: 5m
    rules:
      # Daily load does not move a day's lowest point, and a cache that fills moves it only once.
      - alert: HeapKeepsGrowing
        expr: >
          min_over_time(heaplens_heap_bytes[1d])
            - min_over_time(heaplens_heap_bytes[1d] offset 1d) > 20e6
          and
          min_over_time(heaplens_heap_bytes[1d] offset 1d)
            - min_over_time(heaplens_heap_bytes[1d] offset 2d) > 20e6
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: The heap of {{ $labels.instance }} keeps growing from day to day.

      - alert: MemoryLimitIsNear
        expr: >
          heaplens_cgroup_working_set_bytes > 0.8 * heaplens_cgroup_limit_bytes
          and
          predict_linear(heaplens_cgroup_working_set_bytes[1h], 4 * 3600)
            > heaplens_cgroup_limit_bytes
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: At this rate {{ $labels.instance }} reaches its memory limit within four hours.
