#!/bin/sh
# usage: publish.sh RESULTS DOCS. Rewrites the figures of performance.md, and the chart.
set -eu

here=$(realpath "$(dirname "$0")")
docs=$(realpath "$2")
page=$docs/performance.md
results=$1
set -- calls conditions pending start servers recovery supervise wrappers commands
for section; do
    if [ ! -s "$results/$section.tsv" ]; then
        echo "bench-docs: no results for $section; run \`make bench\` first" >&2
        exit 1
    fi
done
cd "$results"
for section; do cat "$section.tsv"; done >all.tsv
{
    sed '/^<!-- make bench-docs writes/q' "$page"
    printf '\nMeasured on: %s\n' "$(cat machine.txt)"
    awk -f "$here/tables.awk" all.tsv
    echo
    sed -n '/^<!-- end of the figures/,$p' "$page"
} >page.md
cp page.md "$page"
awk -f "$here/chart.awk" all.tsv >"$docs/performance.svg"
