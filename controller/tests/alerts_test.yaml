rule_files: [../../deploy/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: loss that rises fires, and loss that is steady and masked does not
    interval: 1m
    input_series:
      - {series: 'maelstrom_members_total{site="a",peer="b"}', values: 0+100000x150}
      - {series: 'maelstrom_lost_total{site="a",peer="b"}', values: 0+1000x90 93000+3000x59}
      - {series: 'maelstrom_unrecovered_total{site="a",peer="b"}', values: 0+0x90 500+500x59}
    alert_rule_test:
      - {eval_time: 85m, alertname: MaelstromLossRising}
      - {eval_time: 85m, alertname: MaelstromLossNotMasked}
      - eval_time: 110m
        alertname: MaelstromLossRising
        exp_alerts:
          - exp_labels: {site: a, peer: b, severity: warning}
            exp_annotations: {summary: Loss from b to a has doubled within an hour}
      - eval_time: 110m
        alertname: MaelstromLossNotMasked
        exp_alerts:
          - exp_labels: {site: a, peer: b, severity: warning}
            exp_annotations: {summary: Over 0.2% from b to a stays lost after repair}

  - name: a silent peer is told from a dead helper
    interval: 1m
    input_series:
      - {series: 'maelstrom_peer_alive{site="a",peer="b"}', values: 1+0x5 0+0x20}
      - {series: 'maelstrom_helper_up{site="a"}', values: 1+0x15 0+0x10}
      - {series: 'maelstrom_ready{site="a"}', values: 1+0x15 0+0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: MaelstromPeerSilent}
      - eval_time: 10m
        alertname: MaelstromPeerSilent
        exp_alerts:
          - exp_labels: {site: a, peer: b, severity: critical}
            exp_annotations: {summary: Site a hears nothing from b}
      - {eval_time: 20m, alertname: MaelstromPeerSilent}
      - eval_time: 20m
        alertname: MaelstromNotReady
        exp_alerts:
          - exp_labels: {site: a, severity: critical}
            exp_annotations: {summary: The helper or the switch at a is down}

  - name: drops and bypass
    interval: 1m
    input_series:
      - {series: 'maelstrom_dropped_total{site="a",reason="ring"}', values: 0+0x10 50+50x20}
      - {series: 'maelstrom_dropped_total{site="a",reason="muted"}', values: 0+50x30}
      - {series: 'maelstrom_bypass{site="a"}', values: 0+0x10 1+0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: MaelstromHelperDrops}
      - {eval_time: 9m, alertname: MaelstromBypass}
      - eval_time: 20m
        alertname: MaelstromHelperDrops
        exp_alerts:
          - exp_labels: {site: a, reason: ring, severity: warning}
            exp_annotations: {summary: The helper at a is overloaded (ring)}
      - eval_time: 20m
        alertname: MaelstromBypass
        exp_alerts:
          - exp_labels: {site: a, severity: warning}
            exp_annotations: {summary: Site a is in bypass}

  - name: a rack that loses a helper, and then etcd and its leader
    interval: 1m
    input_series:
      - {series: 'maelstrom_rack_leader{site="a",controller="x"}', values: 1x10 stale}
      - {series: 'maelstrom_rack_leader{site="a",controller="y"}', values: 0x20}
      - {series: 'maelstrom_rack_etcd_up{site="a",controller="y"}', values: 1x10 0x10}
      - {series: 'maelstrom_rack_helper_up{site="a",helper="h"}', values: 1 0x9}
    alert_rule_test:
      - {eval_time: 8m, alertname: MaelstromRackLeaderless}
      - eval_time: 8m
        alertname: MaelstromRackHelperDown
        exp_alerts:
          - exp_labels: {site: a, helper: h, severity: warning}
            exp_annotations: {summary: Helper h at a is down}
      - eval_time: 15m
        alertname: MaelstromRackLeaderless
        exp_alerts:
          - exp_labels: {site: a, severity: critical}
            exp_annotations: {summary: No controller leads the rack at a}
      - eval_time: 15m
        alertname: MaelstromRackWithoutEtcd
        exp_alerts:
          - exp_labels: {site: a, controller: y, severity: warning}
            exp_annotations: {summary: Controller y at a cannot reach etcd}

  - name: a controller that dies, and a standby that does
    interval: 1m
    input_series:
      - {series: 'maelstrom_ready{site="a",instance="x"}', values: 1x10 stale}
      - {series: 'maelstrom_ready{site="b",instance="y"}', values: 1x10 stale}
      - {series: 'maelstrom_ready{site="b",instance="z"}', values: _x11 1x60}
      - {series: 'maelstrom_rack_leader{site="b",controller="y"}', values: 1x10 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: MaelstromControllerDown}
      - eval_time: 1h
        alertname: MaelstromControllerDown
        exp_alerts:
          - exp_labels: {site: a, severity: critical}
            exp_annotations: {summary: No controller answers at a}
      - eval_time: 1h
        alertname: MaelstromRackControllerDown
        exp_alerts:
          - exp_labels: {site: b, controller: y, severity: warning}
            exp_annotations: {summary: Controller y at b does not answer}

  - name: each finding and problem fires one alert, which names it
    interval: 1m
    input_series:
      - {series: 'maelstrom_finding{site="a",peer="b",check="repairs_lost",degrades="true"}', values: 1x20}
      - {series: 'maelstrom_finding{site="a",peer="c",check="one_way",degrades="true"}', values: 1x20}
      - {series: 'maelstrom_finding{site="a",peer="d",check="silent_peer",degrades="true"}', values: 1x20}
      - {series: 'maelstrom_peer_alive{site="a",peer="d"}', values: 0x20}
      - {series: 'maelstrom_finding{site="a",peer="b",check="proxy",degrades="false"}', values: 1x20}
      - {series: 'maelstrom_problems{site="a"}', values: 4x20}
      - {series: 'maelstrom_problems{site="e"}', values: 1x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: MaelstromDegraded
        exp_alerts:
          - exp_labels: {site: a, peer: b, check: repairs_lost, degrades: "true", severity: critical}
            exp_annotations: {summary: Traffic from a is not protected as it should be (repairs_lost)}
      - eval_time: 15m
        alertname: MaelstromFinding
        exp_alerts:
          - exp_labels: {site: a, peer: b, check: proxy, degrades: "false", severity: warning}
            exp_annotations: {summary: The doctor at a finds a fault (proxy)}
      - eval_time: 15m
        alertname: MaelstromProblem
        exp_alerts:
          - exp_labels: {site: e, severity: warning}
            exp_annotations: {summary: The status at e lists a problem}
