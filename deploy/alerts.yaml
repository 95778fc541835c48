groups:
  - name: kubepki
    rules:
      - alert: KubepkiError
        expr: kubepki_finding{severity="error"}
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.rule }} in {{ $labels.filepath }} on {{ $labels.node }}"
      - alert: KubepkiConnectionWillFail
        expr: min by (kind, client_node) (kubepki_link_fails_at_timestamp_seconds) - time() < 21 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} connections from {{ $labels.client_node }} fail in {{ $value | humanizeDuration }}"
      - alert: KubepkiIsBlind
        expr: time() - kubepki_check_timestamp_seconds > 3 * 3600 or x509_source_up{source_name="kubepki"} == 0
        labels: {severity: warning}
        annotations:
          summary: "kubepki has not judged all of {{ $labels.instance }} for hours"
      - alert: KubepkiRenewalIsStuck
        expr: kubepki_renewal_result{result=~"skipped|failed"} == 1
        labels: {severity: warning}
        annotations:
          summary: "The last renewal on {{ $labels.instance }} {{ $labels.result }}; see journalctl -u kubepki-renew"
      - alert: KubepkiRenewalHasStopped
        expr: time() - kubepki_renewal_timestamp_seconds > 3 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The renewal timer on {{ $labels.instance }} has not run for days"
