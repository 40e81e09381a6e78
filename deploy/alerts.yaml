groups:
  - name: maelstrom
    rules:
      - record: maelstrom:loss:ratio_rate5m
        expr: rate(maelstrom_lost_total[5m]) / (rate(maelstrom_members_total[5m]) > 0)

      - alert: MaelstromLossRising
        expr: >-
          maelstrom:loss:ratio_rate5m > 0.002
          unless maelstrom:loss:ratio_rate5m < 2 * (maelstrom:loss:ratio_rate5m offset 1h)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Loss from {{ $labels.peer }} to {{ $labels.site }} has doubled within an hour

      - alert: MaelstromLossNotMasked
        expr: >-
          rate(maelstrom_unrecovered_total[5m]) / (rate(maelstrom_members_total[5m]) > 0) > 0.002
          unless on (site) maelstrom_observe == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 0.2% from {{ $labels.peer }} to {{ $labels.site }} stays lost after repair

      - alert: MaelstromPeerSilent
        expr: maelstrom_peer_alive == 0 and on (site) maelstrom_helper_up == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Site {{ $labels.site }} hears nothing from {{ $labels.peer }}

      - alert: MaelstromHelperDrops
        expr: rate(maelstrom_dropped_total{reason=~"ring|send_queue_full|window_full|injection_cap"}[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The helper at {{ $labels.site }} is overloaded ({{ $labels.reason }})

      - alert: MaelstromBypass
        expr: maelstrom_bypass == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Site {{ $labels.site }} is in bypass

      - alert: MaelstromNotReady
        expr: maelstrom_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The helper or the switch at {{ $labels.site }} is down

      - alert: MaelstromControllerDown
        expr: >-
          max by (site) (last_over_time(maelstrom_ready[7d])) * 0 + 1
          unless on (site) (maelstrom_ready or maelstrom_rack_leader)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No controller answers at {{ $labels.site }}

      - alert: MaelstromDegraded
        expr: >-
          maelstrom_finding{degrades="true", check!="one_way"} == 1
          unless (maelstrom_finding{check="silent_peer"} and on (site, peer) maelstrom_peer_alive == 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Traffic from {{ $labels.site }} is not protected as it should be ({{ $labels.check }})

      - alert: MaelstromFinding
        expr: maelstrom_finding{check!~"bypass|overload", degrades="false"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The doctor at {{ $labels.site }} finds a fault ({{ $labels.check }})

      - alert: MaelstromProblem
        expr: >-
          maelstrom_problems > 0
          unless on (site) (maelstrom_ready == 0)
          unless on (site) (count by (site) (maelstrom_finding{check!="bypass"}) >= on (site) maelstrom_problems)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The status at {{ $labels.site }} lists a problem

      - alert: MaelstromRackControllerDown
        expr: >-
          max by (site, controller) (last_over_time(maelstrom_rack_leader[1d])) * 0 + 1
          unless on (site, controller) maelstrom_rack_leader
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Controller {{ $labels.controller }} at {{ $labels.site }} does not answer

      - alert: MaelstromRackLeaderless
        expr: max by (site) (maelstrom_rack_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No controller leads the rack at {{ $labels.site }}

      - alert: MaelstromRackWithoutEtcd
        expr: maelstrom_rack_etcd_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Controller {{ $labels.controller }} at {{ $labels.site }} cannot reach etcd

      - alert: MaelstromRackHelperDown
        expr: maelstrom_rack_helper_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Helper {{ $labels.helper }} at {{ $labels.site }} is down
