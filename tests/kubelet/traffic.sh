# shellcheck shell=bash
# Sends steady traffic through the balancer, and records which servers are away meanwhile.

# The client has a token, which no change of certificates touches.
make_client() {
    local name=traffic-$RANDOM token
    admin create configmap "$name" &&
        admin create serviceaccount "$name" &&
        admin create role "$name" --verb get,patch --resource configmaps &&
        admin create rolebinding "$name" --role "$name" --serviceaccount "default:$name" &&
        token=$(admin create token "$name") || return
    cp "$WORK/${NODES[0]}/etc/kubernetes/pki/ca.crt" "$WORK/ca.crt"
    cat >"$WORK/curlrc" <<END
url = "https://$BALANCER:6443/api/v1/namespaces/default/configmaps/$name"
cacert = "$WORK/ca.crt"
header = "Authorization: Bearer $token"
header = "Content-Type: application/merge-patch+json"
END
    within 10 request --fail
}

# A new connection each time, and no second try.
request() {
    curl --disable --config "$WORK/curlrc" --silent --max-time 5 --output /dev/null \
        --write-out "%{http_code} $(now) %{method} %{errormsg}\n" "$@"
}

# A request does not wait for the one before, or a stall of five seconds would count as one failure.
send_requests() {
    local count=0
    while [ -e "$WORK/sending" ]; do
        request &
        sleep 0.1
        request --request PATCH --data "{\"data\": {\"count\": \"$((count += 1))\"}}" &
        sleep 0.1
    done
    wait
}

take_samples() {
    while [ -e "$WORK/sending" ]; do
        echo "$(now) $(away)"
        sleep 0.25
    done
}

start_traffic() {
    touch "$WORK/sending"
    send_requests >"$WORK/requests" &
    SENDER=$!
    take_samples >"$WORK/samples" &
    SAMPLER=$!
}

stop_traffic() {
    rm "$WORK/sending"
    wait "$SENDER" "$SAMPLER"
    sed '/^200 /d' "$WORK/requests" >"$WORK/logs/failed-requests"
    uniq --skip-fields 1 "$WORK/samples" >"$WORK/logs/servers-away"
}

# most_away etcd|api: the most of them that one sample found away.
most_away() { awk -v kind="$1@" '{ n = gsub(kind, ""); if (n > most) most = n } END { print most + 0 }' "$WORK/samples"; }
