# shellcheck shell=bash
# What the benchmarks share.

# kubeadm looks for a cluster unless it has no network.
apart="unshare -n"

# beside TITLE RUNS COMMAND PEER…: prints each median, and its ratio to the first.
beside() {
    local title=$1 runs=$2
    shift 2
    $apart hyperfine -N -i --output pipe --warmup 1 --runs "$runs" --export-csv times.csv "$@" >/dev/null 2>&1
    echo "== $title"
    awk -F, 'NR == 2 { first = $(NF-4) } NR > 1 { printf "%9.1f ms %7.2f x  %.70s\n", $(NF-4) * 1000, $(NF-4) / first, $1 }' times.csv
}

peak() {
    python3 -c 'import resource as r, subprocess as s, sys; s.run(sys.argv[1:], stdout=s.DEVNULL); print(f"{r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss / 1024:9.0f} MiB", *sys.argv[1:])' "$@"
}
