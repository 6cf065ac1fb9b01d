"""An agent in Python's standard library alone. The sidecar beside it does everything else."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Translator(BaseHTTPRequestHandler):
    def do_POST(self):
        envelope = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = envelope["payload"]["text"].replace("Hello", "Hola")
        body = json.dumps({"text": text, "by": envelope["target_agent"]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Translator)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)

# The input closes when the demo ends, however it ends.
sys.stdin.read()
os._exit(0)
