"""Use a running hub over HTTP, as a browser or a script would."""

import html
import json
import re

import requests


class Visitor:
    def __init__(self, hub, name):
        self.url, self.name, self.session = hub.url, name, requests.Session()
        self.session.trust_env = False
        self.get("/hub/login")
        self.post("/hub/login?next=/hub/home", username=name, password=hub.password).raise_for_status()

    def get(self, path, **options):
        return self.session.get(self.url + path, timeout=60, **options)

    @property
    def _xsrf(self):
        return self.session.cookies.get("_xsrf", path="/hub/")

    def post(self, path, **form):
        return self.session.post(self.url + path, data={"_xsrf": self._xsrf, **form}, timeout=60)

    def api(self, method, path, body=None, **options):
        return self.session.request(
            method, f"{self.url}/hub/api/{path}", json=body, headers={"X-XSRFToken": self._xsrf}, timeout=60, **options
        )

    def choose(self, profile, **choices):
        """Post the spawn form, and return the text of the page that follows."""
        self.get("/hub/spawn")
        fields = {f"profile-option-{profile}--{option}": choice for option, choice in choices.items()}
        return html.unescape(re.sub("<[^>]*>", "", self.post("/hub/spawn", profile=profile, **fields).text))

    def progress(self, server=""):
        """The events of a spawn, until it is ready or has failed."""
        path = f"users/{self.name}/{f'servers/{server}' if server else 'server'}/progress"
        with self.api("GET", path, stream=True) as response:
            if not response.ok:
                yield {"failed": True, "message": response.json()["message"]}
                return
            for line in response.iter_lines(chunk_size=1):
                if line.startswith(b"data:"):
                    yield json.loads(line[5:])

    def spawn(self, server="", **user_options):
        """Spawn through the REST API, and return the last event."""
        response = self.api("POST", f"users/{self.name}/{f'servers/{server}' if server else 'server'}", user_options)
        return (
            list(self.progress(server))[-1] if response.ok else {"failed": True, "message": response.json()["message"]}
        )
