# Prometheus rules. docs/runbook.md says what to do about each alert, under its name.
# Check a change with: promtool test rules alerts_test.yml
groups:
  - name: nextid
    rules:
      # A target is nextid's if its job says so, or if it has had nextid's metrics in the last day.
      - alert: NextidDown
        expr: up{job=~".*nextid.*"} == 0 or (up == 0 and on (job, instance) last_over_time(nextid_node_id[1d]))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Check that it runs, and its log."

      # Service discovery drops a server that has gone, which leaves no target to be down.
      - alert: NextidAbsent
        expr: absent(nextid_node_id)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No nextid server is being scraped. Check that one runs, and Prometheus's targets."

      - alert: NextidJobsFailing
        expr: |
          sum by (job, queue) (rate(nextid_job_attempts_total{outcome!="done"}[10m]))
            / sum by (job, queue) (rate(nextid_job_attempts_total[10m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the attempts in {{ $labels.queue }} fail or lapse."

      - alert: NextidJobsDead
        expr: max by (job, queue) (nextid_jobs{state="dead"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} has {{ $value }} dead jobs. Retry or delete them."

      - alert: NextidQueueLate
        expr: max by (job, queue) (nextid_job_queue_late_seconds) > 600
        labels: {severity: warning}
        annotations:
          summary: "A job in {{ $labels.queue }} has been due for {{ $value | humanizeDuration }}. Are its workers running?"

      - alert: NextidClockRolledBack
        expr: increase(nextid_clock_rollbacks_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} has stepped back. IDs stay unique; check NTP."

      # The headroom is a few seconds on a single server, and so is low only when the ceiling is not being raised.
      - alert: NextidCeilingRunningOut
        expr: nextid_ceiling_save_failing == 1 or nextid_ceiling_headroom_seconds < 0.25 * max_over_time(nextid_ceiling_headroom_seconds[1h])
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not raising its ceiling, and refuses IDs once it is reached. Check its disk or etcd."

      - alert: NextidLayoutNearItsEnd
        expr: min by (job) (nextid_layout_remaining_seconds) < 365 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The ID layout ends in {{ $value | humanizeDuration }}, and IDs are then refused. Plan the move to another."

      - alert: NextidLayoutEnding
        expr: min by (job) (nextid_layout_remaining_seconds) < 30 * 86400
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The ID layout ends in {{ $value | humanizeDuration }}, and IDs are then refused. Move to another now."

      - alert: NextidFilterOverItsRate
        expr: nextid_filters_max_rate_ratio > 1.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A filter on {{ $labels.instance }} has {{ $value | humanize }} times its error rate. The status page lists it first."

      - alert: NextidFiltersShortOfCopies
        expr: nextid_filters_short_of_copies > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} filters on {{ $labels.instance }} have too few copies in sync. Add a server, or raise --maxmemory."

      - alert: NextidFiltersUnavailable
        expr: max by (job) (nextid_filters_unavailable) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} filters are on no running server. Start their servers, or delete and refill them."

      - alert: NextidFiltersLogFailing
        expr: nextid_filters_log_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its filters' log, and refuses adds. Check its disk."

      - alert: NextidSequenceNearItsEnd
        expr: max by (job) (nextid_sequence_max_used_ratio) > 0.8
        labels: {severity: warning}
        annotations:
          summary: "A sequence has used {{ $value | humanizePercentage }} of its values. The status page lists it first."

      - alert: NextidSeriesNearItsEnd
        expr: max by (job) (nextid_series_max_used_ratio) > 0.8
        labels: {severity: warning}
        annotations:
          summary: "A count of a series has used {{ $value | humanizePercentage }} of its field."

      - alert: NextidOnceSpaceLow
        expr: max by (job) (nextid_once_space_used_ratio) > 0.8
        labels: {severity: warning}
        annotations:
          summary: "The ONCE tokens have used {{ $value | humanizePercentage }} of their space."

      - alert: NextidEtcdSpaceLow
        expr: max by (job, used_by) (nextid_etcd_space_used_ratio) > 0.8
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.used_by }} have used {{ $value | humanizePercentage }} of their space in etcd."

      - alert: NextidEtcdQuotaLow
        expr: max by (job) (nextid_etcd_in_use_bytes / (nextid_etcd_quota_bytes > 0) > 0.5 or nextid_etcd_size_bytes / (nextid_etcd_quota_bytes > 0) > 0.75)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "etcd has used {{ $value | humanizePercentage }} of its quota. Delete data; if the etcd is your own, compact and defragment it."

      - alert: NextidEtcdFull
        expr: max by (job) (nextid_etcd_full) == 1
        labels: {severity: critical}
        annotations:
          summary: "Writes are refused for lack of room in etcd. Delete data; if the etcd is your own, also compact it, defragment it, and disarm its alarm."

      - alert: NextidPostgresFailing
        expr: nextid_postgres_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use PostgreSQL, and refuses links and jobs. Its log says why."

      - alert: NextidClusterBlocked
        expr: max by (job) (nextid_cluster_blocked) == 1
        labels: {severity: critical}
        annotations:
          summary: "etcd has lost data, so the cluster has stopped. Run `nextid cluster repair`."

      - alert: NextidReloadFailed
        expr: nextid_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a reload, and still has its old users and certificates. Its log says why."
