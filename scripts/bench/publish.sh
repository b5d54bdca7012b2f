#!/bin/sh
# usage: publish.sh RESULTS DOCS. Rewrites the figures of performance.md, and the chart.
# A line of headlines.tsv is a row of that page: its name, and the table and row that it comes from.
set -eu

here=$(realpath "$(dirname "$0")")
docs=$(realpath "$2")
page=$docs/performance.md
cd "$1"
awk -F'\t' -v OFS='\t' '
    FILENAME !~ /headlines/ { results[$1, $2] = $0; next }
    !(($2, $3) in results) {
        print "bench-docs: no result for \"" $3 "\"; run `make bench` first" >"/dev/stderr"
        exit 1
    }
    { name = $1; $0 = results[$2, $3]; $1 = "Figures"; $2 = name; $7 = ""; print }
' ./*.tsv "$here/headlines.tsv" >page.figures
{
    sed '/^<!-- make bench-docs writes/q' "$page"
    awk -f "$here/tables.awk" page.figures | sed '/^#/,+1d'
    printf '\nMeasured on: %s\n\n' "$(cat machine.txt)"
    sed -n '/^<!-- end of the figures/,$p' "$page"
} >page.md
cp page.md "$page"
awk -f "$here/chart.awk" recovery.tsv calls.tsv >"$docs/performance.svg"
