"""A headless Chromium that reaches nothing but this machine."""

import json
import os
import signal
import subprocess

from sweep_fixtures import wait_for

FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
    *["--no-sandbox"] * (os.geteuid() == 0),
)


class Browser:
    """One tab of Chromium, driven over its DevTools pipe, which is descriptors 3 and 4."""

    def __init__(self, program, profile, enter=()):
        """`enter` is a command that runs it in a test host's network."""
        command = [*enter, "sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", program, *FLAGS]
        self.process = subprocess.Popen(
            [*command, f"--user-data-dir={profile}", "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self.tab, self.events = {}, []

    def new_tab(self):
        self.target = self.call("Target.createTarget", url="about:blank")
        self.tab = self.call("Target.attachToTarget", **self.target, flatten=True)
        for domain in ("Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")
        self.events = []

    def close_tab(self):
        self.tab = {}
        self.call("Target.closeTarget", **self.target)

    def open(self, url, width=1280):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)
        self.call("Page.navigate", url=url)
        wait_for(lambda: self.value(f"location.href == {url!r} && document.readyState == 'complete'"))

    def call(self, method, **params):
        self.process.stdin.write(json.dumps({"id": 1, "method": method, "params": params} | self.tab).encode() + b"\0")
        self.process.stdin.flush()
        while "id" not in (message := self._receive()):
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(part => part.textContent.trim())")

    def heard(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def close(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()

    def _receive(self):
        message = bytearray()
        while (byte := self.process.stdout.read(1)) != b"\0":
            assert byte, "Chromium has ended"
            message += byte
        return json.loads(message)
