"""deploy/nginx.conf in a real nginx on loopback, in front of a stack."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from services.stack import ROOT

MAIN = """daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path other; uwsgi_temp_path other;
    scgi_temp_path other;
    include site.conf;
}
"""


@contextmanager
def nginx(stack, host):
    """Serves `host`, which is a loopback address and a port. Yields its certificate."""
    (folder := stack.folder / "nginx").mkdir()
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:{host.split(':')[0]}"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    site = (ROOT / "deploy/nginx.conf").read_text()
    for published, here in {
        "127.0.0.1:8080": stack.resolved("airflow:8080"),
        "127.0.0.1:5000": stack.resolved("mlflow:5000"),
        "listen 443": f"listen {host}",
        "/etc/ssl/forewarn.crt": certificate,
        "/etc/ssl/private/forewarn.key": key,
    }.items():
        site = site.replace(published, str(here))
    (folder / "site.conf").write_text(site)
    (folder / "nginx.conf").write_text(MAIN)
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as server:
        try:
            yield str(certificate)
        finally:
            server.terminate()
