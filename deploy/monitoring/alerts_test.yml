# Each test has a series that must fire, and one just short of it that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'nextid_job_attempts_total{queue="bad", outcome="done"}', values: 0+94x20}
      - {series: 'nextid_job_attempts_total{queue="bad", outcome="failed"}', values: 0+3x20}
      - {series: 'nextid_job_attempts_total{queue="bad", outcome="lapsed"}', values: 0+3x20}
      - {series: 'nextid_job_attempts_total{queue="fine", outcome="done"}', values: 0+96x20}
      - {series: 'nextid_job_attempts_total{queue="fine", outcome="failed"}', values: 0+4x20}
      - {series: 'nextid_job_attempts_total{queue="idle", outcome="failed"}', values: 9+0x20}
      - {series: 'nextid_jobs{queue="bad", state="dead", instance="a"}', values: 2+0x20}
      - {series: 'nextid_jobs{queue="bad", state="dead", instance="b"}', values: 2+0x20}
      - {series: 'nextid_jobs{queue="fine", state="dead"}', values: 0+0x20}
      - {series: 'nextid_job_queue_late_seconds{queue="bad"}', values: 0+60x20}
      - {series: 'nextid_job_queue_late_seconds{queue="fine"}', values: 0+30x20}
    alert_rule_test:
      - alertname: NextidJobsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, queue: bad}
            exp_annotations: {summary: 6% of the attempts in bad fail or lapse.}
      - alertname: NextidJobsDead
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, queue: bad}
            exp_annotations: {summary: bad has 2 dead jobs. Retry or delete them.}
      - alertname: NextidQueueLate
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, queue: bad}
            exp_annotations: {summary: "A job in bad has been due for 15m 0s. Are its workers running?"}

  - interval: 1m
    input_series:
      - {series: 'nextid_clock_rollbacks_total{instance="a"}', values: 0 0 0 1+0x30}
      - {series: 'nextid_clock_rollbacks_total{instance="b"}', values: 4+0x30}
      - {series: 'nextid_ceiling_headroom_seconds{instance="a"}', values: 31 32 31 32 31 6}
      - {series: 'nextid_ceiling_headroom_seconds{instance="b"}', values: 3 2 3 2 3 1}
      - {series: 'nextid_ceiling_headroom_seconds{instance="c"}', values: 3 2 3 2 3 2}
      - {series: 'nextid_ceiling_save_failing{instance="b"}', values: 0+0x5}
      - {series: 'nextid_ceiling_save_failing{instance="c"}', values: 0+0x4 1}
    alert_rule_test:
      - alertname: NextidClockRolledBack
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The clock of a has stepped back. IDs stay unique; check NTP.}
      - {alertname: NextidClockRolledBack, eval_time: 25m, exp_alerts: []}
      - alertname: NextidCeilingRunningOut
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a is not raising its ceiling, and refuses IDs once it is reached. Check its disk or etcd."}
          - exp_labels: {severity: critical, instance: c}
            exp_annotations: {summary: "c is not raising its ceiling, and refuses IDs once it is reached. Check its disk or etcd."}

  - interval: 1m
    input_series:
      - {series: 'nextid_filters_max_rate_ratio{instance="a"}', values: 1.5+0x10}
      - {series: 'nextid_filters_max_rate_ratio{instance="b"}', values: 1.2+0x10}
      - {series: 'nextid_filters_short_of_copies{instance="a"}', values: 3+0x10}
      - {series: 'nextid_filters_short_of_copies{instance="b"}', values: 0+0x8 3 3}
      - {series: 'nextid_filters_unavailable{job="bad",instance="a"}', values: 2+0x10}
      - {series: 'nextid_filters_unavailable{job="bad",instance="b"}', values: 2+0x10}
      - {series: 'nextid_filters_unavailable{job="fine"}', values: 0+0x9 2}
      - {series: 'nextid_sequence_max_used_ratio{job="bad"}', values: 0.85+0x10}
      - {series: 'nextid_sequence_max_used_ratio{job="fine"}', values: 0.79+0x10}
      - {series: 'nextid_series_max_used_ratio{job="bad"}', values: 0.85+0x10}
      - {series: 'nextid_once_space_used_ratio{job="bad"}', values: 0.9+0x10}
      - {series: 'nextid_etcd_space_used_ratio{used_by="links"}', values: 0.9+0x10}
      - {series: 'nextid_etcd_space_used_ratio{used_by="jobs"}', values: 0.7+0x10}
    alert_rule_test:
      - alertname: NextidFilterOverItsRate
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: A filter on a has 1.5 times its error rate. The status page lists it first.}
      - alertname: NextidFiltersShortOfCopies
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "3 filters on a have too few copies in sync. Add a server, or raise --maxmemory."}
      - alertname: NextidFiltersUnavailable
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: bad}
            exp_annotations: {summary: "2 filters are on no running server. Start their servers, or delete and refill them."}
      - alertname: NextidSeriesNearItsEnd
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: bad}
            exp_annotations: {summary: A count of a series has used 85% of its field.}
      - alertname: NextidOnceSpaceLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: bad}
            exp_annotations: {summary: The ONCE tokens have used 90% of their space.}
      - alertname: NextidSequenceNearItsEnd
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: bad}
            exp_annotations: {summary: A sequence has used 85% of its values. The status page lists it first.}
      - alertname: NextidEtcdSpaceLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, used_by: links}
            exp_annotations: {summary: The links have used 90% of their space in etcd.}

  - interval: 1m
    input_series: # 29, 31 and 366 days
      - {series: 'nextid_layout_remaining_seconds{job="late"}', values: 2505600+0x10}
      - {series: 'nextid_layout_remaining_seconds{job="soon"}', values: 2678400+0x10}
      - {series: 'nextid_layout_remaining_seconds{job="fine"}', values: 31622400+0x10}
    alert_rule_test:
      - alertname: NextidLayoutNearItsEnd
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: late}
            exp_annotations: {summary: "The ID layout ends in 29d 0h 0m 0s, and IDs are then refused. Plan the move to another."}
          - exp_labels: {severity: warning, job: soon}
            exp_annotations: {summary: "The ID layout ends in 31d 0h 0m 0s, and IDs are then refused. Plan the move to another."}
      - alertname: NextidLayoutEnding
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: late}
            exp_annotations: {summary: "The ID layout ends in 29d 0h 0m 0s, and IDs are then refused. Move to another now."}

  - interval: 1m
    input_series:
      - {series: 'nextid_etcd_in_use_bytes{job="bad"}', values: 85+0x10}
      - {series: 'nextid_etcd_quota_bytes{job="bad"}', values: 100+0x10}
      - {series: 'nextid_etcd_full{job="bad"}', values: 1+0x10}
      - {series: 'nextid_etcd_in_use_bytes{job="unknown"}', values: 85+0x10}
      - {series: 'nextid_etcd_quota_bytes{job="unknown"}', values: 0+0x10}
      - {series: 'nextid_etcd_full{job="unknown"}', values: 0+0x10}
    alert_rule_test:
      - alertname: NextidEtcdQuotaLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: bad}
            exp_annotations: {summary: "etcd has used 85% of its quota. Delete data; if the etcd is your own, compact and defragment it."}
      - alertname: NextidEtcdFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: bad}
            exp_annotations: {summary: "Writes are refused for lack of room in etcd. Delete data; if the etcd is your own, also compact it, defragment it, and disarm its alarm."}

  - interval: 1m
    input_series:
      - {series: 'up{job="ids", instance="died"}', values: 1 1 0+0x20}
      - {series: 'nextid_node_id{job="ids", instance="died"}', values: 1 1 stale}
      - {series: 'up{job="ids", instance="restarted"}', values: 1 1 1 0 1+0x5 stale}
      - {series: 'nextid_node_id{job="ids", instance="restarted"}', values: 2 2 2 stale 2+0x5 stale}
      - {series: 'up{job="nextid", instance="unseen"}', values: 0+0x20}
      - {series: 'up{job="other", instance="other"}', values: 0+0x20}
    alert_rule_test:
      - alertname: NextidDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: ids, instance: died}
            exp_annotations: {summary: "died does not answer. Check that it runs, and its log."}
          - exp_labels: {severity: critical, job: nextid, instance: unseen}
            exp_annotations: {summary: "unseen does not answer. Check that it runs, and its log."}
      - alertname: NextidAbsent
        eval_time: 14m
      - alertname: NextidAbsent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No nextid server is being scraped. Check that one runs, and Prometheus's targets."}

  - interval: 1m
    input_series:
      - {series: 'nextid_cluster_blocked{job="bad", instance="a"}', values: 1+0x10}
      - {series: 'nextid_cluster_blocked{job="bad", instance="b"}', values: 1+0x10}
      - {series: 'nextid_cluster_blocked{job="fine", instance="c"}', values: 0+0x10}
      - {series: 'nextid_filters_log_failing{instance="a"}', values: 1+0x10}
      - {series: 'nextid_filters_log_failing{instance="b"}', values: 0+0x9 1}
      - {series: 'nextid_reload_failed{instance="a"}', values: 1+0x10}
      - {series: 'nextid_reload_failed{instance="b"}', values: 0+0x8 1 1}
    alert_rule_test:
      - alertname: NextidClusterBlocked
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: bad}
            exp_annotations: {summary: "etcd has lost data, so the cluster has stopped. Run `nextid cluster repair`."}
      - alertname: NextidFiltersLogFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a cannot write its filters' log, and refuses adds. Check its disk."}
      - alertname: NextidReloadFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a refused a reload, and still has its old users and certificates. Its log says why."}
