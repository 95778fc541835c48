# shellcheck shell=bash
# `kubepki renew` replaces every leaf of a healthy cluster under traffic, and clients must hardly notice.

# Prints a line for each API server, etcd client port, etcd peer port and kubelet: its address and its certificate.
served_certificates() {
    local node port server
    for node in "${NODES[@]}"; do
        for port in 6443 2379 2380 10250; do
            server=$(address_of "$node"):$port
            # etcd refuses a client without a certificate, but only after it has shown its own.
            echo "$server $(timeout 5 openssl s_client -connect "$server" </dev/null 2>/dev/null |
                openssl x509 -noout -fingerprint -sha256 2>/dev/null)"
        done
    done
}

# Saves those lines in a file, and fails if a server showed nothing.
record_certificates() { served_certificates >"$1" && ! grep -v Fingerprint "$1"; }

all_certificates_are_new() { record_certificates "$WORK/after" && ! grep -Fx -f "$WORK/before" "$WORK/after"; }

test_renewal() {
    local start sent failed etcd api
    say "The rolling renewal"
    require "a client reaches the API through the balancer" make_client
    require "every server presents a certificate" record_certificates "$WORK/before"
    # Without this policy, kubepki leaves alone the serving certificate that a kubelet has signed itself.
    printf '[policy]\nkubelet_serving = "cluster-ca"\n' >"$WORK/kubepki.toml"

    start_traffic
    start=$SECONDS
    expect "kubepki renew --apply --restart exits 0" kubepki_exits 0 renew --apply --restart --config "$WORK/kubepki.toml"
    say "The renewal took $((SECONDS - start)) s"
    # Harm from the last restart may show only after kubepki has ended.
    sleep 5
    stop_traffic

    sent=$(wc -l <"$WORK/requests") failed=$(wc -l <"$WORK/logs/failed-requests")
    etcd=$(most_away etcd) api=$(most_away api)
    say "$failed of $sent requests failed"
    say "Most away at once, in $(wc -l <"$WORK/samples") samples: $etcd of the etcd members, $api of the API servers"
    expect "every server presents a new certificate" all_certificates_are_new
    expect "never more than one etcd member was away" test "$etcd" -le 1
    expect "never more than one API server was away" test "$api" -le 1
    expect "at most 1 request in 100 failed" test "$sent" -gt 0 -a $((failed * 100)) -le "$sent"
    expect_recovery
}
