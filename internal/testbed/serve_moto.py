"""Serves moto on the loopback port given, and corrects two ways in which it differs from AWS."""

import io
import sys
import threading

from moto.s3 import responses
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple
from werkzeug.wsgi import get_input_stream

# AWS lists a key's versions and delete markers together, newest first. moto lists the markers
# last, and its times in whole seconds cannot restore the order.
responses.S3_BUCKET_GET_VERSIONS = (
    responses.S3_BUCKET_GET_VERSIONS.replace(
        "{% for key in key_list %}",
        "{% for key in (key_list + delete_marker_list) | sort(attribute='last_modified', reverse=true)"
        " | sort(attribute='name', case_sensitive=true) %}{% if key in key_list %}",
    )
    .replace("{% endfor %}\n    {% for marker in delete_marker_list %}", "{% else %}{% set marker = key %}")
    .replace("</DeleteMarker>", "</DeleteMarker>{% endif %}")
)

moto = DomainDispatcherApplication(create_backend_app)
# AWS checks a write's condition and writes in one step. moto takes two, so requests must not overlap.
serving = threading.Lock()


def application(environ, start_response):
    # A client that stalls in the middle of its body must not hold up the others.
    environ["wsgi.input"] = io.BytesIO(get_input_stream(environ).read())
    with serving:
        return moto(environ, start_response)


run_simple("127.0.0.1", int(sys.argv[1]), application, threaded=True)
