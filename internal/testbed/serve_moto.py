"""Serves moto on the loopback port given, one request at a time.

moto checks a write's condition and then writes, with no lock between the two.
AWS does both in one step, so requests must not overlap.
"""

import io
import sys
import threading

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple
from werkzeug.wsgi import get_input_stream

moto = DomainDispatcherApplication(create_backend_app)
serving = threading.Lock()


def application(environ, start_response):
    # A client that stalls in the middle of its body must not hold up the others.
    environ["wsgi.input"] = io.BytesIO(get_input_stream(environ).read())
    with serving:
        return moto(environ, start_response)


run_simple("127.0.0.1", int(sys.argv[1]), application, threaded=True)
