#!/bin/sh
# Prints a one-process configuration that listens on a port and answers with one directive.
cat <<END
daemon off;
master_process off;
pid nginx-$1.pid;
events {}
http {
    access_log off;
    client_body_temp_path .;
    fastcgi_temp_path .;
    proxy_temp_path .;
    scgi_temp_path .;
    uwsgi_temp_path .;
    server {
        listen 127.0.0.1:$1;
        location / { $2; }
    }
}
END
