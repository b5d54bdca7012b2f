#!/bin/sh
# Makes one request through nginx, which is the program under test. curl runs bare.
set -eu

"$CLIENTS/nginx-config.sh" 8000 "proxy_pass $URL" >proxy.conf
# shellcheck disable=SC2086 # $RUN is a command with its arguments
unshare --map-user=tester --map-group=tester $RUN nginx -e stderr -p . -c proxy.conf &
proxy=$!
trap 'kill $proxy; wait' EXIT

# nginx writes this once it listens.
until [ -s nginx-8000.pid ]; do
    kill -0 $proxy
    sleep 0.01
done
curl --disable --silent --show-error --fail http://127.0.0.1:8000/
