#!/bin/sh
# For each line of HOST and SSLMODE on its input, logs in to PostgreSQL once, with psql.
while read -r host mode; do
    if said=$(psql -X "host=$host sslmode=$mode" -c 'select 1' 2>&1); then
        echo psql ends well
    else
        echo "psql ends badly: $host $mode: $said"
    fi &
done
